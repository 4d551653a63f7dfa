/* A plugin for unwound.c, whose function is named SPINNER. */
#ifndef SPINNER
#define SPINNER spinner
#endif

void plugin_spin(long rounds);

static __attribute__((noinline)) void SPINNER(long rounds)
{
    while (rounds--)
        __asm__ __volatile__("");
}

void plugin_spin(long rounds)
{
    SPINNER(rounds);
    __asm__ __volatile__("");
}
