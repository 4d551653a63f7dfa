/* The input is an executable or library. Its last bytes are also the registers and the stack of a
 * sample, and all of it a perf map. */
#include "core/unwind/module_tables.h"
#include "core/unwind/unwind.h"
#include "fuzz.h"
#include "symbolize/function_start.h"
#include "symbolize/perf_map.h"

#include <sys/mman.h>
#include <unistd.h>

#define STACK_WORDS 256
#define STARTS 16

/* Every address is in its code, so that a stack of any bytes leads somewhere. */
static bool find(void *context, uint64_t address, struct unwind_module *module)
{
    const struct module_tables *tables = context;
    struct elf_segment code = {0, 0, 1};
    for (uint32_t i = 0; i < tables->elf.segment_count; i++)
        code = tables->elf.segments[i].is_code && tables->elf.segments[i].bytes
                   ? tables->elf.segments[i]
                   : code;
    *module = (struct unwind_module){&tables->table, address - code.address - address % code.bytes};
    return address % 61;
}

static bool peek(void *context, uint64_t address, uint64_t *word)
{
    (void)context;
    *word = address * 31;
    return address % 7;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct unwind_stack stack;
    static uint64_t memory[1024], key;
    static int fd = -1;
    struct {
        struct registers registers;
        uint64_t words[STACK_WORDS];
    } sample = {0};
    size_t bytes = min_u64(size, sizeof sample);
    memcpy(&sample, data + size - bytes, bytes);
    fd = fd < 0 ? memfd_create("module", 0) : fd;
    if (ftruncate(fd, 0) != 0 || pwrite(fd, data, size, 0) != (ssize_t)size)
        abort();

    struct perf_map map = {0};
    for (uint64_t i = 0; i < STARTS; i++) {
        perf_map_find(&map, sample.words[i] >> 4 * i);
        if (i % 8 == 7)
            perf_map_update(&map, fd, 0);
    }
    perf_map_close(&map);

    struct unwind_cache cache = unwind_cache_make(memory, sizeof memory);
    struct module_tables tables = {.fd = fd};
    struct elf_source source = elf_source_of_file(fd);
    if (!elf_read_headers(&source, &tables.elf))
        return 0;
    module_tables_open(&tables, ++key);
    if (!tables.table.base)
        module_tables_index(&tables, &cache.tables, fd, 64 * KIB);
    module_tables_copy_debug_frame(&tables, &cache.tables, fd, elf_find_section(fd, ".debug_frame"),
                                   64 * KIB);
    sample.registers.of[REGISTER_SP] &= ~UINT64_C(7);
    struct stack_copy copy = {sample.registers.of[REGISTER_SP], sizeof sample.words, sample.words,
                              size, STACK_WORDS - 1};
    for (uint64_t i = 0; i < STARTS; i++) {
        sample.registers.of[REGISTER_PC] += 37 * i;
        sample.registers.of[REGISTER_FP] = i % 2   ? copy.address + 8 * i
                                           : i % 4 ? sample.words[i]
                                                   : 0;
        unwind(&(struct unwinder){&cache, find, &tables, peek}, &sample.registers, &copy, &stack);
        if (!stack.is_whole)
            unwind_further(&(struct unwinder){&cache, find, &tables}, &copy, &stack);
        function_start(&cache.tables, &tables.table, sample.words[i] % (size + 1));
        if (!stack.count || stack.count > MAX_STACK_FRAMES)
            abort();
    }
    module_tables_close(&tables);
    return 0;
}
