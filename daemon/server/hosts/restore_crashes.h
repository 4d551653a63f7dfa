/* Brings the processes that died under an earlier daemon back from the state folder. */
#pragma once

/* Once, at the start. It blocks. Of each program the latest come first, as far as there is room. */
void restore_crashes(void);
