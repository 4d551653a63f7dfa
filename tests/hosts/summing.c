/* A library whose functions can be switched. `plugin_work` is for loader.c. */
long plugin_sum(long last);
void plugin_work(void);

static volatile long sink;

static __attribute__((noinline)) long plugin_add(long sum, long more)
{
    sink = more;
    return sum + more;
}

__attribute__((noinline)) long plugin_sum(long last)
{
    long sum = 0;
    for (long i = 1; i <= last; i++)
        sum = plugin_add(sum, i);
    return sum;
}

void plugin_work(void)
{
    sink = plugin_sum(3 + sink % 1);
}

/* Data among the code that looks just like a site, and is none. */
#if defined(RINGPROF_LOOKALIKE)
__asm__(".text; .byte 0xa9; .long ringprof_gcc_entry_ - . - 4");
#endif
