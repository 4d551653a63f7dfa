/* What a server does that needs its user's locked memory. */
#ifndef LOCKED_H
#define LOCKED_H

/* Sets up an io_uring, registers 4 MiB of buffers, and sends with MSG_ZEROCOPY over loopback.
 * Prints a line for each: its name, a colon, and "ok" or the error. */
void locked_report(void);

#endif
