#include "runtime/instrument/xray.h"

#include "core/aggregate/serialize.h"
#include "core/util/print.h"
#include "runtime/instrument/duty_cycle.h"
#include "runtime/instrument/shadow_stack.h"
#include "runtime/instrument/wide_registers.h"
#include "runtime/process/os.h"
#include "runtime/process/seccomp.h"
#include "runtime/record/module_names.h"
#include "runtime/record/names.h"
#include "runtime/record/writer.h"
#include "xray/glue.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

/* So many decisions in a row must find room for a function before it stops resting. */
#define CALM_WINDOWS 4
/* The entry sled, and how far up the stack the return into it lies at most. */
#define SLED_BYTES 16
#define TRAMPOLINE_WORDS 96

enum function_state { FUNCTION_OFF, FUNCTION_ON, FUNCTION_RESTING };

static const struct xray *offered;
static struct function {
    uintptr_t address;
    uint32_t name; /* once it has been called */
    uint8_t state, calm_windows;
} * functions;
static int32_t last_id;

void ringprof_xray_offer_(const struct xray *xray)
{
    store_release(&offered, xray); /* order(xray): release, so the runtime has been set up */
}

/* The trampoline's own frame lies between ours and the function's. */
__attribute__((no_sanitize("address", "thread"))) static const uintptr_t *
find_return(const uintptr_t *words, uintptr_t function)
{
#if defined(__x86_64__)
    static int trampoline_words; /* as far as they have been seen to reach */
    int known = load_relaxed(&trampoline_words);
    for (int i = 0; i < TRAMPOLINE_WORDS && (i < known || os_may_read(words + i, words + i - 1));
         i++) {
        if (words[i] - function - 1 >= SLED_BYTES)
            continue;
        if (unlikely(i >= known))
            store_relaxed(&trampoline_words, i + 1);
        return &words[i + 1];
    }
#endif
    (void)words;
    (void)function;
    return NULL;
}

static OUT_OF_LINE void enter(struct function *function, const uintptr_t *stack)
{
    struct function_call call = {function->address};
    /* order(meaning): acquire, so the name's entry is whole. */
    uint32_t name = load_acquire(&function->name), stamp;
    if (unlikely(!name)) {
        name = module_function_name(call.function, &stamp);
        store_release(&function->name, name); /* order(meaning) */
    }
    const uintptr_t *return_slot = find_return(stack, call.function);
    call.call_site = return_slot ? *return_slot : 0;
    call.stack = (uintptr_t)stack;
    shadow_stack_enter(name, call, return_slot ? (uintptr_t)(return_slot + 1) : 0, 0);
}

static void take_event(int32_t id, int event, const uintptr_t *stack)
{
    /* The program itself may have patched a shared library, whose ids have high bits set. */
    if (unlikely(id < 1 || id > last_id))
        return;
    struct function *function = &functions[id];
    uint32_t phase = load_relaxed(&duty_cycle_phase);
    if (event == XRAY_EXIT || event == XRAY_TAIL_EXIT)
        shadow_stack_exit((struct function_call){function->address}, false);
    else if (phase == CYCLE_TIMING || load_relaxed(&function->state) != FUNCTION_RESTING)
        enter(function, stack);
    else if (phase != CYCLE_NONE)
        writer_count_anywhere(load_relaxed(&function->name));
}

static void on_event(int32_t id, int event)
{
    wide_registers_keep(id, event, __builtin_dwarf_cfa(), take_event);
}

bool xray_exist(void)
{
    const struct xray *xray = load_acquire(&offered); /* order(xray) */
    if (functions || !xray)
        return functions;
    wide_registers_prepare();
    last_id = (int32_t)min_u64(xray->last_id(), WORD_NAME_LIMIT - XRAY_NAME_OFFSET - 1);
    functions = pages_map(((size_t)last_id + 1) * sizeof *functions);
    for (int32_t id = 1; functions && id <= last_id; id++)
        functions[id].address = xray->address(id);
    return functions;
}

int xray_list(const struct segment *segment, item_consumer consume, void *context)
{
    struct own_module program;
    struct item item = {ITEM_NAME, .name = {XRAY_NAME_OFFSET}};
    char hex[16];
    module_read(&program, os_executable_header());
    item.text = serialize_name_text(segment, module_name(&program, ""), &item.text_length);
    int error = consume(context, &item);
    for (int32_t id = 1; id <= last_id && !error; id++) {
        item = (struct item){
            ITEM_NAME, .name = {XRAY_NAME_OFFSET + (uint64_t)id, NAME_ADDRESS, XRAY_NAME_OFFSET},
            .text = hex, .text_length = print_hex(hex, functions[id].address - program.bias, 1)};
        error = consume(context, &item);
    }
    return error;
}

static uint32_t name_of(int32_t id)
{
    uint32_t name = load_acquire(&functions[id].name); /* order(meaning) */
    return name >= NAME_FIRST_FREE ? name : 0;
}

/* A call that is open when its function is unpatched has no exit; the drain ends it. */
static bool set_patched(struct segment *segment, int32_t id, bool on)
{
    bool *is_unpatched = &segment->call_rates[name_of(id)].is_unpatched, was = *is_unpatched;
    if (name_of(id))
        *is_unpatched = !on;
    bool is_done = seccomp_last_allowed(SECCOMP_PATCH) &&
                   (on ? offered->patch(id) : offered->unpatch(id)) == XRAY_SUCCESS;
    if (!is_done)
        *is_unpatched = was;
    return is_done;
}

static void set_state(struct segment *segment, int32_t id, enum function_state state)
{
    struct call_rate *call_rate = &segment->call_rates[name_of(id)];
    if (call_rate->is_resting != (state == FUNCTION_RESTING)) {
        call_rate->is_resting = state == FUNCTION_RESTING;
        call_rate->cycle.takes_part = call_rate->cycle.is_patched = false;
        call_rate->cycle.rate = 0;
    }
    store_relaxed(&functions[id].state, (uint8_t)state);
}

static void count_functions(struct segment *segment)
{
    struct process_info *info = &segment->header->info;
    info->functions_on = info->functions_resting = 0;
    for (int32_t id = 1; id <= last_id; id++) {
        info->functions_on += functions[id].state != FUNCTION_OFF;
        info->functions_resting += functions[id].state == FUNCTION_RESTING;
    }
}

/* XRay would say so on the host's standard error, so we find out first. */
static bool may_change_code(uintptr_t address)
{
    void *page = (void *)(address & ~(getauxval(AT_PAGESZ) - 1));
    return mprotect(page, 1, PROT_READ | PROT_WRITE | PROT_EXEC) == 0 &&
           mprotect(page, 1, PROT_READ | PROT_EXEC) == 0;
}

int64_t xray_switch(struct segment *segment, int chosen, bool on)
{
    unsigned char bits[KIB] = {0};
    int64_t count = 0;
    bool has_failed = false;
    /* Only a file in memory has seals, and reading one never waits. */
    if (chosen < 0 || fcntl(chosen, F_GET_SEALS) < 0 || !xray_exist() || !last_id)
        return 0;
    if (!seccomp_allows(SECCOMP_PATCH) ||
        (on && (!may_change_code(functions[1].address) || !offered->set_handler(on_event))))
        return -EPERM;
    for (int32_t id = 1; id <= last_id; id++) {
        size_t bit = XRAY_NAME_OFFSET + (size_t)id, byte = bit / 8 % sizeof bits;
        if ((id == 1 || bit % (8 * sizeof bits) == 0) &&
            pread(chosen, bits, sizeof bits, (off_t)(bit / 8 - byte)) != sizeof bits)
            break;
        if (!(bits[byte] >> bit % 8 & 1))
            continue;
        bool is_so = (functions[id].state != FUNCTION_OFF) == on;
        count++;
        if (!is_so && set_patched(segment, id, on))
            set_state(segment, id, on ? FUNCTION_ON : FUNCTION_OFF);
        else
            has_failed |= !is_so;
    }
    count_functions(segment);
    return has_failed ? -ETXTBSY : count;
}

/* A new segment, as the child of a fork has, knows nothing of what was switched before. */
static void publish(struct segment *segment, int32_t id)
{
    struct call_rate *call_rate = &segment->call_rates[name_of(id)];
    call_rate->is_resting = functions[id].state == FUNCTION_RESTING;
    call_rate->is_unpatched = functions[id].state == FUNCTION_OFF ||
                              (call_rate->is_resting && !call_rate->cycle.is_patched);
    if (call_rate->is_resting && names_gate(name_of(id)) != RINGPROF_GATE_OFF_)
        store_relaxed(&segment_name(segment, name_of(id))->ready, 2);
}

void xray_start(struct segment *segment)
{
    for (int32_t id = 1; functions && id <= last_id; id++) {
        if (name_of(id))
            publish(segment, id);
    }
    if (functions)
        count_functions(segment);
}

static void rest(struct segment *segment, int32_t id)
{
    if (!set_patched(segment, id, false))
        return;
    set_state(segment, id, FUNCTION_RESTING);
    publish(segment, id);
    duty_cycle_hurry();
}

void xray_follow_budget(struct segment *segment)
{
    if (segment->header->info.functions_on)
        seccomp_allows(SECCOMP_PATCH);
    for (int32_t id = 1; functions && id <= last_id; id++) {
        struct function *function = &functions[id];
        uint32_t name = name_of(id);
        if (!name)
            continue;
        bool is_too_hot = names_period(name) != 0;
        names_shed(name, 0);
        publish(segment, id);
        function->calm_windows = is_too_hot ? 0 : (uint8_t)(function->calm_windows + 1);
        if (function->state == FUNCTION_ON && is_too_hot)
            rest(segment, id);
        if (function->state == FUNCTION_RESTING && function->calm_windows >= CALM_WINDOWS &&
            set_patched(segment, id, true))
            set_state(segment, id, FUNCTION_ON);
    }
    if (functions)
        count_functions(segment);
}

void xray_switch_resting(struct segment *segment)
{
    for (int32_t id = 1; id <= last_id; id++) {
        const struct call_rate *call_rate = &segment->call_rates[name_of(id)];
        if (functions[id].state == FUNCTION_RESTING &&
            call_rate->is_unpatched == call_rate->cycle.is_patched)
            set_patched(segment, id, call_rate->cycle.is_patched);
    }
}
