#include "runtime/instrument/gcc_sites.h"

#include "core/util/sort.h"
#include "runtime/instrument/function_table.h"
#include "runtime/instrument/wide_registers.h"

#include <sys/mman.h>

enum { CODE_TEST = 0xa9, CODE_CALL = 0xe8 };
#define PAGE_BYTES (4 * KIB)

static struct gcc_module *offered;

void gcc_sites_offer(struct gcc_module *module, const struct placed_module *place)
{
    module->path = place->path;
    module->header = place->own.bias + place->own.elf.header;
    module->next = offered;
    program_order();
    offered = module;
}

void gcc_sites_withdraw(struct gcc_module *module)
{
    struct gcc_module **link = &offered;
    while (*link && *link != module)
        link = &(*link)->next;
    if (*link)
        *link = module->next;
    if (module->table)
        ((struct function_table *)module->table)->state = TABLE_GONE;
}

static uintptr_t site_of(const int32_t *entry)
{
    return (uintptr_t)entry + (uintptr_t)(intptr_t)*entry;
}

/* 0 unless a site is there. A debugger may have put a breakpoint on it, and a linker may have
 * dropped the code and kept its entry in the list. */
static uintptr_t stub_of(const struct own_module *module, uintptr_t site)
{
    const unsigned char *code = (const unsigned char *)site;
    int32_t distance;
    for (const struct elf_segment *at = module->elf.segments;
         at < module->elf.segments + module->elf.segment_count; at++) {
        uint64_t offset = site - module->bias - at->address;
        if (!at->is_code || offset >= at->bytes || offset + SITE_BYTES > at->bytes)
            continue;
        memcpy(&distance, code + 1, sizeof distance);
        return code[0] == CODE_TEST || code[0] == CODE_CALL
                   ? site + SITE_BYTES + (uintptr_t)(intptr_t)distance
                   : 0;
    }
    return 0;
}

static bool protect(struct function_table *table, bool is_writable)
{
    const struct own_module *module = &table->module.own;
    bool is_done = true;
    for (const struct elf_segment *at = module->elf.segments;
         at < module->elf.segments + module->elf.segment_count; at++) {
        uintptr_t start = module->bias + at->address;
        is_done &= !at->is_code || at->is_writable ||
                   mprotect((void *)(start - start % PAGE_BYTES), at->bytes + start % PAGE_BYTES,
                            PROT_READ | PROT_EXEC | (is_writable ? PROT_WRITE : 0)) == 0;
    }
    return is_done;
}

static void finish(struct function_table *table)
{
    if (table->is_writable)
        protect(table, false);
    table->is_writable = false;
}

/* One byte changes, and both instructions are as long. So a thread sees one or the other, wherever
 * it is. The entry is the last to come on, and the first to go off. */
static bool patch(struct function_table *table, struct function *function, bool on)
{
    uint32_t first = function->first_site, end = function[1].first_site;
    const struct gcc_module *module = table->source;
    if (!table->is_writable) {
        table->is_writable = true;
        if (!protect(table, true)) {
            finish(table);
            return false;
        }
    }
    for (uint32_t i = first; i < end; i++) {
        uintptr_t site = module->header + table->sites[on ? end - 1 - (i - first) : i];
        if (stub_of(&table->module.own, site))
            store_relaxed((unsigned char *)site, on ? CODE_CALL : CODE_TEST);
    }
    return true;
}

static bool is_lower(const void *a, const void *b, const void *unused)
{
    (void)unused;
    return *(const uint32_t *)a < *(const uint32_t *)b;
}

static uintptr_t function_before(uintptr_t site, uintptr_t header)
{
    return site - header >= ENDBR_BYTES && site % PAGE_BYTES >= ENDBR_BYTES &&
                   memcmp((const char *)site - ENDBR_BYTES, "\xf3\x0f\x1e\xfa", ENDBR_BYTES) == 0
               ? site - ENDBR_BYTES
               : site;
}

/* An exit belongs to the entry before it. That is wrong for one in a thunk or in a function's cold
 * part, but an exit that matches no open call does nothing. */
static void adopt(struct gcc_module *module)
{
    static const struct patcher patcher = {patch, finish};
    struct placed_module place = {.path = module->path};
    uint32_t entries = 0, listed = 0, sites = 0;
    if (!module_read(&place.own, module->header))
        return;
    for (const struct gcc_site_list *list = module->lists; list < module->lists_end; list++) {
        for (const int32_t *at = list->sites; at < list->sites_end; at++, listed++)
            entries += stub_of(&place.own, site_of(at)) == (uintptr_t)module->entry_stub;
    }
    struct function_table *table = entries ? function_table_make(&place, entries, listed) : NULL;
    if (!table)
        return;
    for (const struct gcc_site_list *list = module->lists; list < module->lists_end; list++) {
        for (const int32_t *at = list->sites; at < list->sites_end; at++) {
            uintptr_t stub = stub_of(&place.own, site_of(at));
            if (stub == (uintptr_t)module->entry_stub || stub == (uintptr_t)module->exit_stub)
                table->sites[sites++] = (uint32_t)(site_of(at) - module->header);
        }
    }
    sort_in_place(table->sites, sites, sizeof *table->sites, is_lower, NULL);
    for (uint32_t i = 0; i < sites && table->count < entries; i++) {
        uintptr_t site = module->header + table->sites[i];
        /* A linker that folds like functions may list a site twice. */
        if (stub_of(&place.own, site) == (uintptr_t)module->entry_stub &&
            (!i || table->sites[i - 1] != table->sites[i]))
            function_table_add(table, function_before(site, module->header), i);
    }
    table->functions[table->count].first_site = sites;
    table->patcher = &patcher;
    table->source = module;
    table->demangle = module->demangle;
    wide_registers_prepare();
    store_release(&module->table, table); /* order(table): release, so it has been filled */
}

void gcc_sites_adopt(void)
{
    for (struct gcc_module *module = offered; module; module = module->next) {
        if (!module->table)
            adopt(module);
    }
}
