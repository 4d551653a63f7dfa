/* Prints the nanoseconds of a malloc and its free: the least of many short rounds. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define BLOCKS 64
#define PAIRS 100000

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void)
{
    static void *volatile blocks[BLOCKS];
    double least_ns = 1e18;
    for (int round = 0; round < 300; round++) {
        double start_ns = now_ns();
        for (size_t i = 0; i < PAIRS; i++) {
            free(blocks[i % BLOCKS]);
            blocks[i % BLOCKS] = malloc(16 + i % 8 * 16);
        }
        double ns = now_ns() - start_ns;
        least_ns = ns < least_ns ? ns : least_ns;
    }
    printf("%f\n", least_ns / PAIRS);
}
