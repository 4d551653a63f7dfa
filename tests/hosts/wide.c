/* For switched functions: passes and returns values in every kind of register, and says if one
 * comes out wrong. Each line of input brings a round on a new thread, so that the first probe's way
 * is taken too. */
#include <complex.h>
#include <pthread.h>
#include <stdio.h>

#ifndef WIDTH
#define WIDTH 16
#endif

typedef double vector __attribute__((vector_size(WIDTH)));
#define LANES (WIDTH / (int)sizeof(double))
#define APART __attribute__((noinline))

static volatile double one = 1;

APART vector sum(vector a, vector b, vector c, vector d, vector e, vector f, vector g, vector h)
{
    return a + b + c + d + e + f + g + h;
}

APART vector by_tail_call(vector a)
{
    return sum(a, a, a, a, a, a, a, a + a);
}

APART long double complex in_x87(long double real)
{
    return real + 2 * real * I;
}

struct pair {
    long first, second;
};

APART struct pair in_two(long a, long b, long c, long d, long e, long f)
{
    return (struct pair){a + b + c, d + e + f};
}

static void *check(void *wrong)
{
    for (int round = 0; round < 20000; round++) {
        vector value;
        for (int i = 0; i < LANES; i++)
            value[i] = one * (i + 1);
        value = by_tail_call(value);
        for (int i = 0; i < LANES; i++)
            *(long *)wrong += value[i] != 9 * (i + 1);
        long unit = (long)one;
        struct pair pair = in_two(unit, 2 * unit, 3 * unit, 4 * unit, 5 * unit, 6 * unit);
        *(long *)wrong += pair.first != 6 || pair.second != 15 || in_x87(one) != 1 + 2 * I;
    }
    return NULL;
}

int main(void)
{
    char line[16];
    for (puts("ready"); fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
        long wrong = 0;
        pthread_t thread;
        if (pthread_create(&thread, NULL, check, &wrong) != 0 || pthread_join(thread, NULL) != 0)
            return 1;
        printf("%ld wrong\n", wrong);
    }
    return 0;
}
