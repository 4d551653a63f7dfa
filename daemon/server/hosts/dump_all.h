/* The daemon's own dump signal: a snapshot of every live host, into the state folder. */
#pragma once

/* If one is under way, another follows it. */
void dump_all_start(void);
