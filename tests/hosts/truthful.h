/* The clock that truthful.c runs by. */
#ifndef HOSTS_TRUTHFUL_H
#define HOSTS_TRUTHFUL_H

#include <stdint.h>

void clock_start(unsigned seed);
uint64_t clock_now_ns(void);

void clock_work(uint64_t ns);
void clock_sleep(uint64_t ns);

/* From now on the thread shares its core with another that never sleeps. */
void clock_add_rival(void);

#endif
