#include "runtime/instrument/xray.h"

#include "runtime/instrument/function_probe.h"
#include "runtime/instrument/wide_registers.h"
#include "runtime/process/os.h"

/* The entry sled, and how far up the stack the return into it lies at most. */
#define SLED_BYTES 16
#define TRAMPOLINE_WORDS 96

static const struct xray *offered;
static struct function_table *program;

void xray_offer(const struct xray *xray)
{
    offered = xray;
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

static void take_event(uintptr_t id, int event, const uintptr_t *stack)
{
    /* The program itself may have patched a shared library, whose ids have high bits set. */
    if (unlikely(id - 1 >= program->count))
        return;
    struct function *function = &program->functions[id - 1];
    if (event == XRAY_EXIT || event == XRAY_TAIL_EXIT)
        shadow_stack_exit((struct function_call){function->address}, false);
    else
        function_enter(program, function, stack, find_return(stack, function->address));
}

static void on_event(int32_t id, int event)
{
    wide_registers_keep((uint32_t)id, event, __builtin_dwarf_cfa(), take_event);
}

static bool patch(struct function_table *table, struct function *function, bool on)
{
    int32_t id = (int32_t)(function - table->functions) + 1;
    return on ? offered->set_handler(on_event) && offered->patch(id) == XRAY_SUCCESS
              : offered->unpatch(id) == XRAY_SUCCESS;
}

void xray_adopt(void)
{
    static const struct patcher patcher = {patch};
    uint32_t count =
        offered && !program ? (uint32_t)min_u64(offered->last_id(), WORD_NAME_LIMIT / 2) : 0;
    struct placed_module executable = {.path = ""};
    if (!count || !module_read(&executable.own, os_executable_header()) ||
        !(program = function_table_make(&executable, count, 0)))
        return;
    wide_registers_prepare();
    program->patcher = &patcher;
    program->demangle = offered->demangle;
    for (uint32_t id = 1; id <= count; id++)
        function_table_add(program, offered->address((int32_t)id), 0);
}
