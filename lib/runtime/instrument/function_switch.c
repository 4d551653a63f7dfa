#include "runtime/instrument/function_switch.h"

#include "core/aggregate/serialize.h"
#include "core/util/print.h"
#include "runtime/instrument/function_rules.h"
#include "runtime/instrument/gcc_sites.h"
#include "runtime/instrument/xray.h"
#include "runtime/process/seccomp.h"
#include "runtime/record/names.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

/* The budget sheds nearly all names in a flood. With fewer calls than this in the window, a
 * function has had no part in it. */
#define LEAST_HOT_CALLS 32

/* A function that was too hot is tried again after 1, 2, 4 and at most 32 rounds. All keep to the
 * same rounds, so that there is at most one flood in each. */
#define MOST_BACKOFF 6

static bool has_switched, is_backing_off;
static uint64_t round_number, round_age_ns;

static uint32_t name_of(const struct function *function)
{
    uint32_t name = load_acquire(&function->name); /* order(meaning) */
    return name >= NAME_FIRST_FREE ? name : 0;
}

static struct call_rate *rate_of(struct segment *segment, const struct function *function)
{
    return &segment->call_rates[name_of(function)];
}

/* Takes the lock, and frees the tables of the modules that have gone. */
static void begin(void)
{
    function_tables_lock();
    EACH_TABLE (table) {
        if (table->state != TABLE_GONE)
            continue;
        table->count = 0;
        table->is_writable = false;
        table->state = TABLE_FREE;
    }
}

static void end(struct segment *segment)
{
    struct process_info *info = &segment->header->info;
    info->functions_on = info->functions_resting = 0;
    is_backing_off = false;
    EACH_TABLE (table) {
        if (table->count && table->patcher->finish)
            table->patcher->finish(table);
        EACH_FUNCTION (function, table) {
            info->functions_on += function->state != FUNCTION_OFF;
            info->functions_resting += function->state == FUNCTION_TOO_HOT;
            is_backing_off |= function->backoff != 0;
        }
    }
    info->has_no_match &= !info->functions_on;
    /* It stays set, since the samples of one profile must all be of one form. */
    info->has_all_functions |= info->functions_on && function_rules_cover_all();
    function_tables_unlock();
}

bool functions_exist(void)
{
    function_tables_lock();
    xray_adopt();
    gcc_sites_adopt();
    function_tables_unlock();
    return function_tables_first();
}

static bool is_loaded(const struct function_table *table)
{
    return table->state == TABLE_NEW || table->state == TABLE_IN_USE;
}

bool functions_are_in(uintptr_t bias)
{
    bool is_found = false;
    function_tables_lock();
    EACH_TABLE (table)
        is_found |= is_loaded(table) && table->module.own.bias == bias;
    function_tables_unlock();
    return is_found;
}

static int list_table(const struct segment *segment, const struct function_table *table,
                      item_consumer consume, void *context)
{
    char hex[16];
    struct item item = {ITEM_NAME, .name = {table->first_id}};
    item.text = serialize_name_text(segment, module_name(&table->module.own, table->module.path),
                                    &item.text_length);
    int error = consume(context, &item);
    for (uint32_t i = 0; i < table->count && !error; i++) {
        item = (struct item){
            ITEM_NAME, .name = {table->first_id + 1 + i, NAME_ADDRESS, table->first_id},
            .text = hex,
            .text_length = print_hex(hex, table->functions[i].address - table->module.own.bias, 1)};
        error = consume(context, &item);
    }
    return error;
}

int functions_list(const struct segment *segment, item_consumer consume, void *context)
{
    int error = 0;
    function_tables_lock();
    EACH_TABLE (table)
        error = error || !is_loaded(table) ? error : list_table(segment, table, consume, context);
    function_tables_unlock();
    return error;
}

/* A call that is open when its function is unpatched has no exit; the drain ends it. */
static bool set_patched(struct segment *segment, struct function_table *table,
                        struct function *function, bool on)
{
    bool *is_unpatched = &rate_of(segment, function)->is_unpatched, was = *is_unpatched;
    if (name_of(function))
        *is_unpatched = !on;
    bool is_done =
        seccomp_last_allowed(SECCOMP_PATCH) && table->patcher->patch(table, function, on);
    if (!is_done)
        *is_unpatched = was;
    return is_done;
}

static bool switch_one(struct segment *segment, struct function_table *table,
                       struct function *function, bool on)
{
    enum function_state state = on ? FUNCTION_ON : FUNCTION_OFF;
    if (function->state == state)
        return true;
    if (!set_patched(segment, table, function, on))
        return false;
    /* The last calls from before it went off must not count against it again. */
    if (function->state == FUNCTION_TOO_HOT)
        rate_of(segment, function)->timed = rate_of(segment, function)->timed_ns = 0;
    function->state = (uint8_t)state;
    function->backoff = on ? function->backoff : 0;
    return has_switched = true;
}

/* XRay would say so on the host's standard error, so we find out first. */
static bool may_change_code(void)
{
    EACH_TABLE (table) {
        bool has_writable_code = false;
        for (uint32_t i = 0; i < table->module.own.elf.segment_count; i++) {
            const struct elf_segment *part = &table->module.own.elf.segments[i];
            has_writable_code |= part->is_code && part->is_writable;
        }
        if (!table->count || has_writable_code)
            continue;
        void *page = (void *)(table->functions->address & ~(getauxval(AT_PAGESZ) - 1));
        return mprotect(page, 1, PROT_READ | PROT_WRITE | PROT_EXEC) == 0 &&
               mprotect(page, 1, PROT_READ | PROT_EXEC) == 0;
    }
    return true;
}

static int64_t switch_table(struct segment *segment, struct function_table *table, int chosen,
                            bool on)
{
    unsigned char bits[KIB] = {0};
    int64_t count = 0;
    bool has_failed = false;
    for (uint32_t i = 0; i < table->count; i++) {
        size_t bit = table->first_id + 1 + i, byte = bit / 8 % sizeof bits;
        if ((!i || bit % (8 * sizeof bits) == 0) &&
            pread(chosen, bits, sizeof bits, (off_t)(bit / 8 - byte)) != sizeof bits)
            break;
        if (!(bits[byte] >> bit % 8 & 1))
            continue;
        count++;
        has_failed |= !switch_one(segment, table, &table->functions[i], on);
    }
    return has_failed ? -ETXTBSY : count;
}

int64_t functions_switch(struct segment *segment, const char *pattern, int chosen, bool on)
{
    /* Only a file in memory has seals, and reading one never waits. */
    if (chosen < 0 || fcntl(chosen, F_GET_SEALS) < 0 || !functions_exist())
        return 0;
    if (!seccomp_allows(SECCOMP_PATCH))
        return -EPERM;
    begin();
    int64_t count = 0, error = on && !may_change_code() ? -EPERM : 0;
    EACH_TABLE (table) {
        int64_t more = error == -EPERM ? 0 : switch_table(segment, table, chosen, on);
        table->state = table->state == TABLE_NEW ? TABLE_IN_USE : table->state;
        count += more > 0 ? more : 0;
        error = more < 0 ? more : error;
    }
    if (count)
        function_rules_add(pattern, on);
    end(segment);
    return error ? error : count;
}

void functions_follow_rules(struct segment *segment)
{
    begin();
    bool is_allowed = seccomp_last_allowed(SECCOMP_PATCH) && may_change_code();
    EACH_TABLE (table) {
        if (table->state != TABLE_IN_USE)
            continue;
        EACH_FUNCTION (function, table) {
            if (is_allowed && function_rules_want(function))
                is_allowed = switch_one(segment, table, function, true);
            function->rule = 0;
        }
    }
    segment->header->info.cannot_patch = !is_allowed;
    segment->header->info.has_no_match = is_allowed && !has_switched;
    end(segment);
}

/* A new segment, as the child of a fork has, knows nothing of what was switched before. */
static void publish(struct segment *segment, const struct function *function)
{
    rate_of(segment, function)->is_unpatched = function->state != FUNCTION_ON;
    if (function->state == FUNCTION_TOO_HOT && names_gate(name_of(function)) != RINGPROF_GATE_OFF_)
        store_relaxed(&segment_name(segment, name_of(function))->ready, 1 + PARTIAL_TOO_HOT);
}

void functions_start(struct segment *segment)
{
    begin();
    EACH_TABLE (table) {
        EACH_FUNCTION (function, table) {
            if (name_of(function))
                publish(segment, function);
        }
    }
    end(segment);
}

static bool is_too_hot(struct segment *segment, const struct function *function, uint64_t window_ns)
{
    double calls = rate_of(segment, function)->calls_per_ns * (double)window_ns;
    return name_of(function) && names_period(name_of(function)) && calls >= LEAST_HOT_CALLS;
}

static bool has_retry_failed(struct segment *segment, uint64_t window_ns)
{
    EACH_TABLE (table) {
        EACH_FUNCTION (function, table) {
            if (function->backoff && is_too_hot(segment, function, window_ns))
                return true;
        }
    }
    return false;
}

static void follow_budget(struct segment *segment, struct function_table *table,
                          struct function *function, bool goes_off, bool is_new_round)
{
    bool is_due =
        is_new_round && function->backoff && round_number % (1U << (function->backoff - 1)) == 0;
    names_shed(name_of(function), 0);
    if (function->state == FUNCTION_ON && goes_off &&
        set_patched(segment, table, function, false)) {
        function->state = FUNCTION_TOO_HOT;
        function->backoff = (uint8_t)min_u64(function->backoff + 1U, MOST_BACKOFF);
    } else if (is_due && function->state == FUNCTION_ON) {
        function->backoff--;
    } else if (is_due) {
        switch_one(segment, table, function, true);
    }
    publish(segment, function);
}

void functions_follow_budget(struct segment *segment, uint64_t window_ns, uint64_t round_ns)
{
    if (!function_tables_first())
        return;
    if (segment->header->info.functions_on)
        seccomp_allows(SECCOMP_PATCH);
    round_age_ns = is_backing_off ? round_age_ns + window_ns : 0;
    bool is_new_round = round_age_ns >= round_ns;
    round_number = is_backing_off ? round_number + is_new_round : 0;
    if (is_new_round)
        round_age_ns = 0;
    begin();
    /* A flood of our own making must not cost the other functions their exact calls. */
    bool spares_others = has_retry_failed(segment, window_ns);
    EACH_TABLE (table) {
        EACH_FUNCTION (function, table) {
            bool goes_off =
                (function->backoff || !spares_others) && is_too_hot(segment, function, window_ns);
            if (name_of(function))
                follow_budget(segment, table, function, goes_off, is_new_round);
        }
    }
    end(segment);
}

bool functions_are_backing_off(void)
{
    return is_backing_off;
}

void functions_retry(struct segment *segment)
{
    if (!seccomp_allows(SECCOMP_PATCH))
        return;
    begin();
    EACH_TABLE (table) {
        EACH_FUNCTION (function, table) {
            if (function->state == FUNCTION_TOO_HOT)
                switch_one(segment, table, function, true);
        }
    }
    end(segment);
}
