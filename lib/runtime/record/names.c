#include "runtime/record/names.h"

#include "core/util/utf8.h"
#include "runtime/process/os.h"
#include "runtime/record/cxx_name.h"

#define MAX_CHAIN 4096

/* A name's switches are its period, and this. */
#define SWITCH_DISABLED (UINT32_C(1) << 31)

struct entry {
    uint32_t next;
    uint32_t hash;
    uint32_t text_at;
    uint16_t length;
    uint8_t kind;
    uint8_t is_scope; /* and not only a label */
    uint32_t number;
    uint32_t label;
    uint32_t switches;
};

struct table {
    uint32_t cap_bytes, capacity, text_capacity, bucket_mask;
    uint64_t *gates;
    struct entry *entries;
    uint32_t *buckets;
    char *text;
    _Alignas(64) uint64_t used; /* bytes of text << 32 | entries */
};

__attribute__((visibility("default"))) const uint64_t ringprof_unbound_ = 0;

static struct table *table_pointer;

/* Sites point here while profiling is off. */
static uint64_t closed_gate;

static struct table *table_get(void)
{
    /* order(table): acquire, so it has been laid out. */
    return load_acquire(&table_pointer);
}

bool names_prepare(uint32_t cap_bytes)
{
    struct table *table = table_get();
    if (table && (table->cap_bytes == cap_bytes || !names_are_unused()))
        return table->cap_bytes == cap_bytes;

    struct geometry geometry = segment_geometry(cap_bytes);
    uint32_t buckets = UINT32_C(1) << (30 - __builtin_clz(geometry.name_capacity));
    size_t entry_bytes = geometry.name_capacity * sizeof(struct entry);
    /* An unused table of another size stays mapped, since a probe may be searching it. */
    table = pages_map(sizeof *table + entry_bytes + buckets * sizeof(uint32_t) +
                      geometry.text_capacity);
    uint64_t *gates = table ? os_map_wiped(geometry.name_capacity * sizeof *gates) : NULL;
    if (!gates)
        return false;
    *table = (struct table){cap_bytes, geometry.name_capacity, geometry.text_capacity, buckets - 1,
                            gates,     .used = NAME_FIRST_FREE};
    table->entries = (struct entry *)(table + 1);
    table->buckets = (uint32_t *)(table->entries + geometry.name_capacity);
    table->text = (char *)(table->buckets + buckets);
    /* order(table): release, or a probe could search a table that is half made. */
    store_release(&table_pointer, table);
    return true;
}

uint32_t names_count(void)
{
    const struct table *table = table_get();
    return table ? (uint32_t)load_relaxed(&table->used) : NAME_FIRST_FREE;
}

bool names_are_unused(void)
{
    return names_count() == NAME_FIRST_FREE;
}

static uint32_t hash_of(const struct name_request *request)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = request->length + ((uint64_t)request->number << 32), part = 0;
    size_t at = 0;
    for (; at + sizeof part <= request->length; at += sizeof part) {
        __builtin_memcpy(&part, request->text + at, sizeof part);
        hash = (hash ^ hash >> 32 ^ part) * odd;
    }
    for (part = 0; at < request->length; at++)
        part = part << 8 | (unsigned char)request->text[at];
    hash = (hash ^ hash >> 32 ^ part) * odd;
    return (uint32_t)((hash ^ hash >> 32) * odd >> 32);
}

/* Not memcmp: in a host under a race detector, that would be checked while the atomics that order
 * it were not. */
static bool has_text(const struct table *table, const struct entry *entry, const char *text,
                     size_t length)
{
    const char *ours = table->text + entry->text_at;
    size_t at = 0;
    if (entry->length != length)
        return false;
    for (uint64_t a, b; at + sizeof a <= length; at += sizeof a) {
        __builtin_memcpy(&a, ours + at, sizeof a);
        __builtin_memcpy(&b, text + at, sizeof b);
        if (a != b)
            return false;
    }
    while (at < length && ours[at] == text[at])
        at++;
    return at == length;
}

/* A function, a span and a scope of one text are three names. */
static enum name_kind family_of(enum name_kind kind)
{
    return kind == NAME_IDLE ? NAME_SCOPE : kind;
}

static uint32_t search(const struct table *table, uint32_t name, uint32_t hash,
                       const struct name_request *request)
{
    for (int steps = 0; name; name = table->entries[name].next) {
        const struct entry *entry = &table->entries[name];
        if (entry->hash == hash && entry->number == request->number &&
            family_of(load_relaxed(&entry->kind)) == family_of(request->kind) &&
            has_text(table, entry, request->text, request->length))
            break;
        if (++steps == MAX_CHAIN)
            return NAME_OTHER;
    }
    return name;
}

/* The last quarter is kept for constant names, so that a flood of others cannot crowd them out. */
static uint32_t reserve(struct table *table, const struct name_request *request, uint32_t *text_at)
{
    uint32_t quarters = request->is_constant ? 4 : 3;
    uint64_t used = load_relaxed(&table->used);
    do {
        if ((uint32_t)used >= table->capacity / 4 * quarters ||
            (used >> 32) + request->length > table->text_capacity / 4 * quarters)
            return NAME_NONE;
    } while (!swap_if_relaxed(&table->used, &used, used + (request->length << 32) + 1));
    *text_at = (uint32_t)(used >> 32);
    return (uint32_t)used;
}

static uint32_t insert(struct session *session, uint32_t hash, const struct name_request *request)
{
    struct table *table = table_get();
    uint32_t text_at = 0;
    uint32_t name = reserve(table, request, &text_at);
    if (!name) {
        add_relaxed(&session->segment.header->folded_names, 1);
        return NAME_OTHER;
    }
    struct entry *entry = &table->entries[name];
    entry->hash = hash;
    entry->text_at = text_at;
    entry->length = (uint16_t)request->length;
    entry->number = request->number;
    store_relaxed(&entry->kind, (uint8_t)request->kind);
    copy_shared(table->text + text_at, request->text, request->length);

    uint32_t *bucket = &table->buckets[hash & table->bucket_mask];
    uint32_t first = load_acquire(bucket); /* order(bucket) */
    do {
        /* If another thread has just added the name, our entry goes unused. */
        uint32_t found = search(table, first, hash, request);
        if (found)
            return found;
        entry->next = first;
        /* order(bucket): release, or a search could compare against half of a name. */
    } while (!swap_if_acq_rel(bucket, &first, name));
    return name;
}

uint32_t names_intern(const struct name_request *untrimmed)
{
    if (!session_is_running(session_get()))
        return NAME_NONE;
    struct name_request request = *untrimmed;
    request.length = request.text ? utf8_clip(request.text, request.length, NAME_MAX_BYTES) : 0;
    uint32_t hash = hash_of(&request);
    const struct table *table = table_get();
    /* order(bucket): acquire, so every entry of the chain is whole. */
    uint32_t name =
        search(table, load_acquire(&table->buckets[hash & table->bucket_mask]), hash, &request);
    struct session *session = name ? NULL : session_pin();
    if (session) {
        name = insert(session, hash, &request);
        session_unpin(session);
    }
    return name;
}

static uint64_t gate_for(uint32_t name, uint32_t switches)
{
    if (switches & SWITCH_DISABLED)
        return RINGPROF_GATE_OFF_;
    if (switches < 2)
        return word_of_name(name) | WORD_ENTER;
    /* Inline code knows a thread's first page of counters only. */
    return (GATE_CHANCE_ONE + switches / 2) / switches << WORD_STACK_SHIFT | word_of_name(name) |
           (name < PAGE_COUNTERS ? RINGPROF_GATE_SHED_ | WORD_ENTER : 0);
}

static void publish(struct segment *segment, const struct table *table, uint32_t name)
{
    const struct entry *entry = &table->entries[name];
    struct name shared = {entry->text_at, entry->length, load_relaxed(&entry->kind),
                          .number = entry->number};
    segment_publish_name(segment, name, &shared, table->text + entry->text_at);
}

static void publish_label(struct segment *segment, const struct table *table, uint32_t name)
{
    uint32_t label = load_acquire(&table->entries[name].label); /* order(label) */
    if (!label)
        return;
    publish(segment, table, label);
    /* order(label): release, or a reader could follow it to a name that is not there. */
    store_release(&segment_name(segment, name)->label, label);
}

uint32_t names_note(const char *text, size_t length)
{
    uint32_t name = names_intern(&(struct name_request){text, length, NAME_SCOPE, 0, true});
    struct session *session = name >= NAME_FIRST_FREE ? session_pin() : NULL;
    if (!session)
        return name;
    if (!load_relaxed(&segment_name(&session->segment, name)->ready))
        publish(&session->segment, table_get(), name);
    session_unpin(session);
    return name;
}

static OUT_OF_LINE uint64_t open_gate(uint32_t name)
{
    struct session *session = session_pin();
    if (!session)
        return RINGPROF_GATE_OFF_;
    const struct table *table = table_get();
    publish(&session->segment, table, name);
    publish_label(&session->segment, table, name);
    if (load_relaxed(&table->entries[name].kind) == NAME_ADDRESS)
        publish(&session->segment, table, table->entries[name].number);
    /* order(entry): release, or the collector could read half of a name. */
    store_release(&table->entries[name].is_scope, 1);
    uint32_t switches;
    uint64_t gate;
    do {
        /* order(switch): seq_cst, so that we see a new switch or its setter clears our gate.
         * order(gate): the store also releases the name that we have published. */
        switches = load_seq_cst(&table->entries[name].switches);
        gate = gate_for(name, switches);
        store_seq_cst(&table->gates[name], gate);
    } while (load_seq_cst(&table->entries[name].switches) != switches);
    session_unpin(session);
    return gate;
}

uint64_t names_gate(uint32_t name)
{
    if (!name)
        return RINGPROF_GATE_OFF_;
    uint64_t gate = load_acquire(&table_get()->gates[name]); /* order(gate) */
    return gate ? gate : open_gate(name);
}

uint32_t names_of_site(const struct ringprof_site_ *site)
{
    struct name_request request = {site->name, site->name ? strlen(site->name) : 0, NAME_SCOPE, 0,
                                   true};
    if (site->flags & RINGPROF_SITE_SIGNATURE_)
        request.text = cxx_name(request.text, &request.length);
    if (site->flags & RINGPROF_SITE_IDLE_)
        request.kind = NAME_IDLE;
    if (site->flags & RINGPROF_SITE_SPAN_)
        request.kind = NAME_SPAN;
    uint32_t name = names_intern(&request);
    struct table *table = table_get();
    /* Sites with one name are one scope, which is idle if any of them is. */
    if (name >= NAME_FIRST_FREE && request.kind > load_relaxed(&table->entries[name].kind)) {
        store_relaxed(&table->entries[name].kind, (uint8_t)request.kind);
        open_gate(name);
    }
    return name;
}

uint64_t names_bind(struct ringprof_site_ *site)
{
    uint32_t name = names_of_site(site);
    struct table *table = table_get();
    uint64_t gate = names_gate(name);
    /* order(site): release, so a thread that follows the pointer finds the gate mapped. */
    store_release(&site->gate, name ? &table->gates[name] : &closed_gate);
    return gate;
}

void names_label(uint32_t name, const char *text)
{
    const struct table *table = table_get();
    if (name < NAME_FIRST_FREE || !text)
        return;
    size_t length = strlen(text);
    uint32_t label = load_acquire(&table->entries[name].label); /* order(label) */
    if (label && has_text(table, &table->entries[label], text, length))
        return;
    label = names_intern(&(struct name_request){text, length, NAME_SCOPE, 0, false});
    if (label < NAME_FIRST_FREE)
        return;
    store_release(&table->entries[name].label, label); /* order(label) */
    open_gate(name);
}

static void clear_gates(uint64_t closed_value)
{
    struct table *table = table_get();
    store_relaxed(&closed_gate, closed_value);
    for (uint32_t name = 0, count = table ? names_count() : 0; name < count; name++) {
        if (load_relaxed(&table->gates[name]))
            store_relaxed(&table->gates[name], 0);
    }
}

void names_close(void)
{
    clear_gates(RINGPROF_GATE_OFF_);
}

void names_open(void)
{
    clear_gates(0);
}

const char *names_scope_text(uint32_t name, size_t *length)
{
    const struct table *table = table_get();
    const struct entry *entry = &table->entries[name];
    /* order(entry): acquire, so the name is whole. */
    if (!load_acquire(&entry->is_scope) || load_relaxed(&entry->kind) == NAME_ADDRESS)
        return NULL;
    *length = strlen("(other)");
    if (name == NAME_OTHER)
        return "(other)";
    uint32_t label = load_acquire(&entry->label); /* order(label) */
    entry = label ? &table->entries[label] : entry;
    *length = entry->length;
    return table->text + entry->text_at;
}

static bool set_switches(uint32_t name, uint32_t which, uint32_t value)
{
    struct table *table = table_get();
    uint32_t before = load_relaxed(&table->entries[name].switches);
    uint32_t after = (before & ~which) | value;
    if (after == before)
        return false;
    /* order(switch): the next probe opens the gate anew. */
    store_seq_cst(&table->entries[name].switches, after);
    store_seq_cst(&table->gates[name], 0);
    return true;
}

bool names_disable(uint32_t name, bool disables)
{
    return set_switches(name, SWITCH_DISABLED, disables ? SWITCH_DISABLED : 0);
}

uint32_t names_period(uint32_t name)
{
    return load_relaxed(&table_get()->entries[name].switches) & ~SWITCH_DISABLED;
}

void names_shed(uint32_t name, uint32_t period)
{
    set_switches(name, ~SWITCH_DISABLED, period);
}
