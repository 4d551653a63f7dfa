#include "core/sampler/stack_keys.h"

#include "core/aggregate/sample_tree.h"

/* The places in a sample of its two chains, which are innermost first. */
struct chains {
    uint64_t kernel, kernel_count, user, user_count;
};

static struct chains find_chains(const struct perf_record *sample)
{
    struct chains chains = {0};
    bool is_user = sample->type == PERF_TIMER_SAMPLE;
    for (uint64_t at = 2, end = at + min_u64(perf_record_word(sample, 1), 2 * MAX_CHAIN_FRAMES);
         at < end; at++) {
        uint64_t address = perf_record_word(sample, at);
        if (address >= PERF_FIRST_MARK)
            is_user = address == PERF_USER_MARK;
        else if (is_user && !chains.user_count++)
            chains.user = at;
        else if (!is_user && !chains.kernel_count++)
            chains.kernel = at;
    }
    chains.kernel_count = min_u64(chains.kernel_count, MAX_CHAIN_FRAMES);
    return chains;
}

static bool append(struct unwind_stack *stack, const struct unwinder *unwinder, uint64_t address)
{
    struct unwind_frame frame = {address, address};
    bool is_code = unwinder->find(unwinder->context, address, &frame.module);
    if (stack->count < MAX_STACK_FRAMES && (is_code || !stack->count))
        stack->frames[stack->count++] = frame;
    return is_code;
}

/* The place in the chain of what the last frame's pointer leads to, or its end. The chain has only
 * return addresses, so its links are followed again in the copy. */
static uint64_t place_in_chain(const struct unwind_stack *stack, uint64_t link,
                               const struct stack_copy *copy)
{
    for (uint64_t at = 1; stack->has_frame_pointer && at < MAX_CHAIN_FRAMES; at++) {
        if (link == stack->last.registers.of[REGISTER_FP])
            return at;
        if (!stack_copy_read(copy, link, &link))
            break;
    }
    return UINT64_MAX;
}

/* Past the start of a fiber it would lead into the stack that the fiber was made on. */
static void follow_chain(struct unwind_stack *stack, const struct unwinder *unwinder,
                         const struct perf_record *sample, struct chains chains, uint64_t at)
{
    while (at < chains.user_count && !stack->is_whole && stack->count < MAX_STACK_FRAMES &&
           append(stack, unwinder, perf_record_word(sample, chains.user + at++) - 1))
        stack->is_whole = walk_is_fiber_start(unwinder, &stack->frames[stack->count - 1], false);
}

void stack_roots_add(struct stack_roots *roots, struct stack_root root)
{
    for (uint32_t i = 0; i < roots->count; i++) {
        if (memcmp(&roots->all[i], &root, sizeof root) == 0)
            return;
    }
    if (roots->count < COUNT_OF(roots->all))
        roots->all[roots->count++] = root;
}

/* The frames outside the program's own code: those in the modules of the two outermost. */
static void learn_root(struct stack_roots *roots, const struct unwind_stack *stack)
{
    struct stack_root root = {{0}};
    if (stack->count <= STACK_ROOT_FRAMES)
        return;
    const struct unwind_frame *first = &stack->frames[stack->count - STACK_ROOT_FRAMES];
    bool is_libc = first[0].module.table == first[1].module.table &&
                   first[1].module.table != first[2].module.table;
    for (size_t i = !is_libc; i < STACK_ROOT_FRAMES; i++)
        root.addresses[i - !is_libc] = first[i].address;
    stack_roots_add(roots, root);
}

/* A root that was learned comes before one that was given, which has only its innermost frame. */
static void finish_at_root(struct unwind_stack *stack, const struct unwinder *unwinder,
                           const struct stack_roots *roots)
{
    for (uint32_t count = stack->count; count > 1 && count + 2 > stack->count; count--) {
        for (const struct stack_root *root = roots->all + roots->count; root-- > roots->all;) {
            if (stack->frames[count - 1].address - root->addresses[0] + root->slack >
                2 * root->slack)
                continue;
            stack->count = count;
            for (size_t i = 1; i < STACK_ROOT_FRAMES && root->addresses[i]; i++)
                append(stack, unwinder, root->addresses[i]);
            stack->is_whole = true;
            return;
        }
    }
}

static uint64_t frame_key(const struct unwind_frame *frame, bool is_coarse)
{
    const struct module *module = (const struct module *)frame->module.table;
    if (!module)
        return sample_key(SAMPLE_NODE_FRAME, NAME_OTHER, 0);
    uint64_t address = (is_coarse ? frame->function : frame->address) - frame->module.bias;
    return sample_key(SAMPLE_NODE_FRAME, module->name,
                      address % SAMPLE_IS_COARSE | (is_coarse ? SAMPLE_IS_COARSE : 0));
}

/* The kernel's own addresses are a secret, so they are kept as distances. */
static void add_kernel_frames(struct stack_keys *keys, struct address_space *space,
                              const struct perf_record *sample, struct chains chains)
{
    const struct module *kernel = chains.kernel_count ? address_space_kernel(space) : NULL;
    uint64_t key = sample_key(SAMPLE_NODE_KERNEL, 0, 0), nameless = key;
    for (uint64_t i = kernel ? chains.kernel_count : 0; i-- > 0;) {
        uint64_t address = perf_record_word(sample, chains.kernel + i) - (i > 0) -
                           space->kernel_text + KERNEL_TEXT_ADDRESS;
        key = address < SAMPLE_IS_COARSE ? sample_key(SAMPLE_NODE_KERNEL, kernel->name, address)
                                         : nameless;
        keys->exact[keys->exact_count++] = key;
    }
    if (!kernel)
        keys->exact[keys->exact_count++] = key;
    keys->coarse[keys->coarse_count++] = key;
}

void stack_keys_of(struct stack_keys *keys, const struct unwind_stack *stack)
{
    keys->is_whole = stack->is_whole;
    keys->exact_count = keys->start_count = 0;
    if (!stack->is_whole)
        keys->coarse[0] = keys->exact[keys->exact_count++] = sample_key(SAMPLE_NODE_CUT, 0, 0);
    for (uint32_t i = stack->count; i-- > 0; keys->exact_count++) {
        keys->exact[keys->exact_count] = frame_key(&stack->frames[i], false);
        keys->coarse[keys->exact_count] = frame_key(&stack->frames[i], true);
        keys->starts[keys->start_count++] = stack->frames[i].function;
    }
    keys->coarse_count = keys->exact_count;
}

void stack_keys_make(struct stack_keys *keys, struct address_space *space,
                     struct stack_roots *roots, const struct perf_record *sample,
                     uint32_t stack_bytes)
{
    struct address_moment moment = {space, sample->ns};
    const struct unwinder unwinder = address_space_unwinder(&moment);
    struct chains chains = find_chains(sample);
    struct unwind_stack stack;
    struct registers registers;
    struct stack_copy copy = {0}, interrupted;
    uint64_t place = 1;
    stack.count = stack.is_whole = 0;
    if (perf_record_stack(sample, &registers, &copy, &interrupted)) {
        code_map_note_running(&space->map, registers.of[REGISTER_PC], sample->ns);
        unwind(&unwinder, &registers, &copy, &stack);
        if (!stack.is_whole && interrupted.bytes)
            unwind_further(&unwinder, &interrupted, &stack);
        place = place_in_chain(&stack, registers.of[REGISTER_FP], &copy);
    } else if (chains.user_count) {
        code_map_note_running(&space->map, perf_record_word(sample, chains.user), sample->ns);
        append(&stack, &unwinder, perf_record_word(sample, chains.user));
    }
    keys->is_unknown = stack.count && !stack.frames[0].module.table;
    keys->short_copy_sp = !stack.is_whole && copy.bytes < stack_bytes ? copy.address : 0;
    if (stack.is_whole) {
        learn_root(roots, &stack);
    } else if (stack.count) {
        follow_chain(&stack, &unwinder, sample, chains, place);
        if (!stack.is_whole)
            finish_at_root(&stack, &unwinder, roots);
    }
    stack_keys_of(keys, &stack);
    if (sample->type == PERF_SAMPLE && PERF_MISC_IN_KERNEL(sample->misc))
        add_kernel_frames(keys, space, sample, chains);
}
