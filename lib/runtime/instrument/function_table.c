#include "runtime/instrument/function_table.h"

#include "core/util/pages.h"

#include <pthread.h>
#include <signal.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sigset_t holders_mask;
static struct function_table *first;
static uint32_t next_id = NAME_FIRST_FREE;

/* A handler that calls `exit` would come to a library's withdrawal, and wait for ever. */
void function_tables_lock(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_mutex_lock(&lock);
    holders_mask = before;
}

void function_tables_unlock(void)
{
    sigset_t before = holders_mask;
    pthread_mutex_unlock(&lock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void function_tables_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
}

struct function_table *function_tables_first(void)
{
    return load_relaxed(&first);
}

static struct function_table *map_table(uint32_t functions, uint32_t sites)
{
    uint32_t places = UINT32_C(4) << (31 - __builtin_clz(functions | 1));
    struct function_table *table =
        functions < WORD_NAME_LIMIT - next_id
            ? pages_map(sizeof *table + (functions + 1) * sizeof *table->functions +
                        ((size_t)places + sites) * sizeof(uint32_t))
            : NULL;
    if (!table)
        return NULL;
    *table = (struct function_table){
        (struct function *)(table + 1), .index_mask = places - 1, .capacity = functions,
        .site_capacity = sites,         .first_id = next_id,      .next = first};
    table->index = (uint32_t *)(table->functions + functions + 1);
    table->sites = table->index + places;
    next_id += functions + 1;
    program_order();
    store_relaxed(&first, table);
    return table;
}

struct function_table *function_table_make(const struct placed_module *module, uint32_t functions,
                                           uint32_t sites)
{
    struct function_table *table = first;
    while (table && (table->state != TABLE_FREE || table->capacity < functions ||
                     table->site_capacity < sites))
        table = table->next;
    if (table)
        memset(table->index, 0, (table->index_mask + 1) * sizeof *table->index);
    else if (!(table = map_table(functions, sites)))
        return NULL;
    table->module = *module;
    table->state = TABLE_NEW;
    return table;
}

void function_table_add(struct function_table *table, uintptr_t address, uint32_t first_site)
{
    uint32_t at = function_table_hash(address);
    table->functions[table->count++] = (struct function){address, 0, first_site};
    /* XRay has ids without an address. */
    if (!address)
        return;
    while (table->index[at & table->index_mask])
        at++;
    store_relaxed(&table->index[at & table->index_mask], table->count);
}

uint32_t function_table_name(const struct function_table *table, struct function *function)
{
    /* order(meaning): acquire, so the name's entry is whole. */
    uint32_t name = load_acquire(&function->name);
    if (unlikely(!name)) {
        name = module_name_address(&table->module, function->address);
        store_release(&function->name, name); /* order(meaning) */
    }
    return name;
}
