#include "profile/books.h"

#include <math.h>

/* A difference of less than this part is left as it is. */
#define LEAST_PART 100
/* CPU time that lacks less than this part, or fewer samples, is only the rounding of samples. */
#define ROUNDING_PART 50
#define ROUNDING_SAMPLES 2
#define USUAL_PERIOD_NS (NS_PER_S / 99)
#define DEVIATIONS 1.96

uint64_t books_sum(const struct profile *profile, size_t offset)
{
    uint64_t sum = 0, number;
    for (uint32_t i = 0; i < profile->processes.count; i++, sum += number)
        memcpy(&number, (const char *)&profile->processes.at[i] + offset, sizeof number);
    return sum;
}

static uint64_t period_ns(const struct profile *profile)
{
    uint64_t samples = BOOKS_SUM(profile, samples), hz = 0;
    for (uint32_t i = 0; i < profile->processes.count; i++)
        hz = max_u64(hz, profile->processes.at[i].sample_hz);
    return max_u64(samples ? BOOKS_SUM(profile, sampled_ns) / samples
                   : hz    ? NS_PER_S / hz
                           : USUAL_PERIOD_NS,
                   1);
}

static bool is_rounding_of(uint64_t ns, uint64_t sampled_ns, uint64_t each_ns)
{
    return ns < ROUNDING_SAMPLES * each_ns || ns < sampled_ns / ROUNDING_PART;
}

static bool is_rounding(const struct profile *profile, uint32_t kind, uint64_t ns)
{
    uint64_t sampled_ns = samples_sum(&profile->samples, kind).value;
    return kind == SAMPLE_KIND_CPU ? is_rounding_of(ns, sampled_ns, period_ns(profile))
                                   : ns < max_u64(sampled_ns / LEAST_PART, period_ns(profile));
}

/* Samples may be worth more than the time that there was, by chance, or a little less. */
static void scale(struct profile *profile, uint64_t cpu_ns, uint64_t sampled_ns)
{
    uint64_t off_ns = excess_u64(sampled_ns, cpu_ns) + excess_u64(cpu_ns, sampled_ns);
    if (!cpu_ns || off_ns < sampled_ns / LEAST_PART ||
        !is_rounding(profile, SAMPLE_KIND_CPU, excess_u64(cpu_ns, sampled_ns)))
        return;
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++) {
        struct sample_node *node = &profile->samples.nodes.at[i];
        if (node->kind == SAMPLE_KIND_CPU && sampled_ns)
            node->value = round_u64((double)node->value * (double)cpu_ns / (double)sampled_ns);
    }
}

/* Views count samples of CPU time, so there it has as many as it would have got. */
static bool add_remainder(struct profile *profile, uint32_t kind, uint64_t ns)
{
    if (is_rounding(profile, kind, ns))
        return true;
    uint32_t name = profile->not_sampled;
    struct sample_node node = {.key = {NONE, SAMPLE_NODE_THREAD, (uint8_t)kind, false, name},
                               .name = name};
    node.parent = samples_intern(&profile->samples, node, true);
    node.type = SAMPLE_NODE_FRAME;
    node.key.module = node.detail = name;
    uint32_t index = node.parent == NONE ? NONE : samples_intern(&profile->samples, node, true);
    if (index == NONE)
        return false;
    struct sample_node *added = &profile->samples.nodes.at[index];
    added->is_remainder = true;
    added->scope = name;
    added->samples =
        kind == SAMPLE_KIND_CPU ? round_u64((double)ns / (double)period_ns(profile)) : 1;
    added->value = ns;
    return true;
}

bool books_balance(struct profile *profile)
{
    uint64_t cpu_ns = BOOKS_SUM(profile, cpu_ns), sampled_ns = BOOKS_SUM(profile, sampled_ns);
    profile->drawn_wait_ns = (double)BOOKS_SUM(profile, drawn_squares) * DRAWN_UNIT_NS *
                             DRAWN_UNIT_NS / (double)max_u64(BOOKS_SUM(profile, drawn_ns), 1);
    if (!cpu_ns && !BOOKS_SUM(profile, unsampled_wait_ns) && !BOOKS_SUM(profile, unsampled_idle_ns))
        return true;
    profile->not_sampled = name_table_intern(
        &profile->names, &(struct name_entry){NOT_SAMPLED, strlen(NOT_SAMPLED)}, true);
    if (profile->not_sampled == NONE)
        return false;
    scale(profile, cpu_ns, sampled_ns);
    return add_remainder(profile, SAMPLE_KIND_CPU, excess_u64(cpu_ns, sampled_ns)) &&
           add_remainder(profile, SAMPLE_KIND_WAIT, BOOKS_SUM(profile, unsampled_wait_ns)) &&
           add_remainder(profile, SAMPLE_KIND_IDLE, BOOKS_SUM(profile, unsampled_idle_ns));
}

uint64_t books_missed_samples(const struct process_info *info)
{
    uint64_t each_ns = info->samples ? info->sampled_ns / info->samples : USUAL_PERIOD_NS;
    uint64_t ns = excess_u64(info->cpu_ns, info->sampled_ns);
    return !each_ns || is_rounding_of(ns, info->sampled_ns, each_ns)
               ? 0
               : round_u64((double)ns / (double)each_ns);
}

uint64_t books_remainder(const struct profile *profile, uint32_t kind)
{
    const struct sample_node *nodes = profile->samples.nodes.at;
    for (uint32_t i = profile->samples.nodes.count; i >= 2 && nodes[i - 1].is_remainder; i -= 2) {
        if (nodes[i - 1].kind == kind)
            return nodes[i - 1].value;
    }
    return 0;
}

/* Samples come by chance, so a sum's variance is its value times what one of them is worth. But a
 * wait that goes on is measured, and only the looks that found it are chance. The second term is
 * for rows of few samples, whose truth may lie far above them. */
uint64_t books_error(const struct profile *profile, const struct sample_node *sum)
{
    double value = (double)sum->value, each = value / (double)max_u64(sum->samples, 1);
    if (sum->kind != SAMPLE_KIND_CPU && profile->drawn_wait_ns > 0) {
        each = profile->drawn_wait_ns;
        value = min_double(value, each * (double)sum->samples);
    }
    return round_u64(DEVIATIONS * sqrt(value * each) + DEVIATIONS * DEVIATIONS / 2 * each);
}
