/* The hooks of -finstrument-functions. Callers: the collector, at its start. */
#pragma once

/* Once, before probes run. Without it each call looks its function up anew. */
void cyg_profile_prepare(void);
