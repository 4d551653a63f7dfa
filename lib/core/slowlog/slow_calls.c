#include "core/slowlog/slow_calls.h"

#include "core/shm/cell_string.h"
#include "core/shm/slab.h"

#include <string.h>

#define WINDOWS_IN_A_LONG_ONE 30
#define PODIUM_BYTES 256
/* Shares of the slow calls' memory: from the first on a row has two places, from the second on it
 * has one, and at the third the shortest calls of all names go. */
#define TIGHT_PERCENT 50
#define VERY_TIGHT_PERCENT 70
#define FULL_PERCENT 85

enum row { ROW_EVER, ROW_SHORT, ROW_LAST_SHORT, ROW_LONG, ROW_LAST_LONG };

/* Each row is longest first. A call may stand in several, and goes when it has left them all. */
struct podium {
    uint32_t rows[SLOW_ROWS][SLOW_PLACES];
    uint64_t window;
    uint32_t is_pending, next_pending;
};
_Static_assert(sizeof(struct podium) <= PODIUM_BYTES, "a podium fits its size class");

struct kept {
    struct item_slow is;
    uint64_t start_ns;
    uint32_t body, lanes; /* chains */
    uint8_t tag_length, label_length, passage_count, lane_count;
    uint8_t is_pending;
};
_Static_assert(sizeof(struct kept) <= CELL_BYTES, "a call fits a cell");

#define BODY_BYTES (TAG_BYTES + LABEL_BYTES + LONGEST_MOST * sizeof(struct passage))

static struct kept *kept_at(const struct segment *segment, uint32_t at)
{
    return segment_at(segment, at);
}

static uint32_t places(const struct segment *segment)
{
    return heap_slow_is_under(segment, TIGHT_PERCENT)        ? SLOW_PLACES
           : heap_slow_is_under(segment, VERY_TIGHT_PERCENT) ? 2
                                                             : 1;
}

uint64_t slow_least_ns(const struct segment *segment, uint32_t name)
{
    const struct name *entry = segment_name(segment, name);
    const struct podium *podium = segment_at(segment, entry->podium);
    if (load_relaxed(&entry->kind) == NAME_IDLE)
        return UINT64_MAX;
    uint32_t last = entry->podium && podium->window == segment->header->slow_window
                        ? podium->rows[ROW_SHORT][places(segment) - 1]
                        : 0;
    return max_u64(last ? kept_at(segment, last)->is.duration_ns + 1 : 0,
                   segment->header->slow_floor_ns);
}

static void discard(struct segment *segment, uint32_t at)
{
    chain_free(segment, kept_at(segment, at)->body);
    chain_free(segment, kept_at(segment, at)->lanes);
    heap_free_slow(segment, at, CELL_BYTES);
}

static void discard_if_unplaced(struct segment *segment, const struct podium *podium, uint32_t at)
{
    for (int row = 0; row < SLOW_ROWS; row++) {
        for (int place = 0; place < SLOW_PLACES && at; place++)
            at = podium->rows[row][place] == at ? 0 : at;
    }
    if (at)
        discard(segment, at);
}

static void replace(struct segment *segment, struct podium *podium, uint32_t *place, uint32_t at)
{
    uint32_t old = *place;
    *place = at;
    program_order();
    discard_if_unplaced(segment, podium, old);
}

static void age_row(struct segment *segment, struct podium *podium, enum row row)
{
    for (int place = 0; place < SLOW_PLACES; place++) {
        replace(segment, podium, &podium->rows[row + 1][place], podium->rows[row][place]);
        podium->rows[row][place] = 0;
    }
}

/* Gives whether any call is left. */
static bool trim(struct segment *segment, struct podium *podium)
{
    uint32_t kept = places(segment);
    bool has_call = false;
    for (uint32_t i = 0; i < SLOW_ROWS * SLOW_PLACES; i++) {
        uint32_t *place = &podium->rows[i / SLOW_PLACES][i % SLOW_PLACES];
        if (*place && (i % SLOW_PLACES >= kept ||
                       kept_at(segment, *place)->is.duration_ns < segment->header->slow_floor_ns))
            replace(segment, podium, place, 0);
        has_call |= *place != 0;
    }
    return has_call;
}

/* Raises the floor by one step. */
static void make_room(struct segment *segment)
{
    struct header *header = segment->header;
    uint32_t count =
        (uint32_t)min_u64(load_relaxed(&header->name_count), segment->geometry.name_capacity);
    header->slow_floor_ns = max_u64(2 * header->slow_floor_ns, NS_PER_US);
    for (uint32_t name = NAME_OTHER; name < count && segment_spend(segment, 1); name++) {
        uint32_t at = segment_name(segment, name)->podium;
        struct podium *podium = segment_at(segment, at);
        if (!at || trim(segment, podium) || podium->is_pending)
            continue;
        segment_name(segment, name)->podium = 0;
        heap_free_slow(segment, at, PODIUM_BYTES);
    }
}

/* The rows of the last window stay until there is a call of a later one. */
static void catch_up(struct segment *segment, struct podium *podium)
{
    uint64_t window = segment->header->slow_window, before = podium->window;
    if (before == window)
        return;
    podium->window = window;
    program_order();
    age_row(segment, podium, ROW_SHORT);
    if (before / WINDOWS_IN_A_LONG_ONE != window / WINDOWS_IN_A_LONG_ONE)
        age_row(segment, podium, ROW_LONG);
    trim(segment, podium);
}

static void enter_row(struct segment *segment, struct podium *podium, enum row row, uint32_t at,
                      uint32_t count)
{
    uint32_t *calls = podium->rows[row], place = 0;
    while (place < count && calls[place] &&
           kept_at(segment, calls[place])->is.duration_ns >= kept_at(segment, at)->is.duration_ns)
        place++;
    if (place == count)
        return;
    uint32_t last = calls[SLOW_PLACES - 1];
    for (uint32_t i = SLOW_PLACES - 1; i > place; i--)
        store_relaxed(&calls[i], calls[i - 1]);
    store_relaxed(&calls[place], at);
    program_order();
    discard_if_unplaced(segment, podium, last);
    if (count < SLOW_PLACES)
        replace(segment, podium, &calls[count], 0);
}

static uint32_t store(struct segment *segment, const struct slow_call *call)
{
    unsigned char body[BODY_BYTES];
    struct kept kept = {call->is,
                        call->start_ns,
                        .tag_length = (uint8_t)min_u64(call->tag_length, TAG_BYTES),
                        .label_length = (uint8_t)strnlen(call->label, LABEL_BYTES - 1),
                        .passage_count = (uint8_t)call->timeline.count,
                        .is_pending = call->is.duration_ns >= LANES_LEAST_NS};
    size_t texts = kept.tag_length + (size_t)kept.label_length;
    size_t length = texts + kept.passage_count * sizeof(struct passage);
    memcpy(body, call->tag, kept.tag_length);
    memcpy(body + kept.tag_length, call->label, kept.label_length);
    memcpy(body + texts, call->timeline.at, length - texts);
    kept.is.start_unix_ns = call->start_ns + segment->header->unix_offset_ns;
    kept.body = chain_put(segment, body, length);
    uint32_t at = kept.body || !length ? heap_take_slow(segment, CELL_BYTES, 100) : 0;
    if (at)
        *kept_at(segment, at) = kept;
    else
        chain_free(segment, kept.body);
    return at;
}

void slow_keep(struct segment *segment, const struct slow_call *call)
{
    struct header *header = segment->header;
    struct name *name = segment_name(segment, (uint32_t)call->is.name);
    segment_note_progress(segment);
    if (!heap_slow_is_under(segment, FULL_PERCENT) && header->slow_floor_ns < SLOW_WINDOW_NS)
        make_room(segment);
    if (!name->podium)
        name->podium = heap_take_slow(segment, PODIUM_BYTES, 100);
    if (!name->podium || !segment_spend(segment, 32))
        return;
    struct podium *podium = segment_at(segment, name->podium);
    catch_up(segment, podium);
    uint32_t count = places(segment), at = store(segment, call);
    if (!at)
        return;
    enter_row(segment, podium, ROW_SHORT, at, count);
    enter_row(segment, podium, ROW_LONG, at, count);
    enter_row(segment, podium, ROW_EVER, at, count);
    if (kept_at(segment, at)->is_pending && !podium->is_pending) {
        podium->is_pending = true;
        podium->next_pending = header->first_pending;
        program_order();
        header->first_pending = name->podium;
    }
    discard_if_unplaced(segment, podium, at);
}

static uint32_t list(const struct podium *podium, uint32_t calls[SLOW_ROWS * SLOW_PLACES])
{
    uint32_t count = 0;
    for (int i = 0; i < SLOW_ROWS * SLOW_PLACES; i++) {
        uint32_t at = podium->rows[i / SLOW_PLACES][i % SLOW_PLACES];
        for (uint32_t seen = 0; seen < count && at; seen++)
            at = calls[seen] == at ? 0 : at;
        if (at)
            calls[count++] = at;
    }
    return count;
}

struct completion {
    uint64_t least_ns, until_ns;
    lane_finder find;
    void *context;
};

/* Gives whether some call has to wait. */
static bool complete(struct segment *segment, const struct podium *podium, struct completion job)
{
    uint32_t calls[SLOW_ROWS * SLOW_PLACES];
    struct lane lanes[MOST_LANES];
    bool must_wait = false;
    for (uint32_t i = list(podium, calls); i-- > 0;) {
        struct kept *kept = kept_at(segment, calls[i]);
        if (!kept->is_pending || kept->is.duration_ns < job.least_ns ||
            kept->start_ns + kept->is.duration_ns > job.until_ns) {
            must_wait |= kept->is_pending;
            continue;
        }
        int count = job.find(job.context, &kept->is, kept->start_ns, lanes);
        segment_note_progress(segment);
        kept->lanes = count > 0 ? chain_put(segment, lanes, (size_t)count * sizeof *lanes) : 0;
        program_order();
        kept->lane_count = kept->lanes ? (uint8_t)count : 0;
        kept->is.flags |= kept->lanes || !count ? SLOW_HAS_LANES : 0;
        kept->is_pending = false;
    }
    return must_wait;
}

void slow_complete(struct segment *segment, uint64_t until_ns, lane_finder find, void *context)
{
    struct completion job = {100 * LANES_LEAST_NS, until_ns, find, context};
    for (; job.least_ns >= LANES_LEAST_NS; job.least_ns /= 10) {
        uint32_t *link = &segment->header->first_pending;
        while (*link && segment_spend(segment, 32)) {
            struct podium *podium = segment_at(segment, *link);
            if (complete(segment, podium, job)) {
                link = &podium->next_pending;
            } else {
                *link = podium->next_pending;
                podium->is_pending = false;
            }
        }
    }
}

void slow_turn(struct segment *segment, uint64_t now_ns)
{
    struct header *header = segment->header;
    uint64_t window = (now_ns + header->unix_offset_ns) / SLOW_WINDOW_NS;
    if (window == header->slow_window)
        return;
    header->slow_window = window;
    if (heap_slow_is_under(segment, VERY_TIGHT_PERCENT))
        header->slow_floor_ns /= 4;
    for (uint32_t name = 0, count = load_relaxed(&header->name_count);
         segment->demands && name < count; name++) {
        if (segment->demands[name].slow_ns)
            segment->demands[name].slow_ns = 0;
    }
}

uint32_t slow_list(const struct segment *segment, uint32_t name,
                   uint32_t calls[SLOW_ROWS * SLOW_PLACES])
{
    uint32_t podium = segment_name(segment, name)->podium;
    return podium ? list(segment_at(segment, podium), calls) : 0;
}

uint32_t slow_read(const struct segment *segment, uint32_t at, struct slow_call *call,
                   struct lane lanes[MOST_LANES])
{
    unsigned char body[BODY_BYTES];
    const struct kept *kept = kept_at(segment, at);
    size_t label_length = min_u64(kept->label_length, LABEL_BYTES - 1);
    uint32_t lane_count = (uint32_t)min_u64(kept->lane_count, MOST_LANES);
    call->is = kept->is;
    call->start_ns = kept->start_ns;
    if (clock_is_step(kept->start_ns + segment->header->unix_offset_ns - kept->is.start_unix_ns))
        call->is.start_unix_ns = kept->start_ns + segment->header->unix_offset_ns;
    call->tag_length = (uint32_t)min_u64(kept->tag_length, TAG_BYTES);
    call->timeline.count = (uint32_t)min_u64(kept->passage_count, LONGEST_MOST);
    size_t texts = call->tag_length + label_length;
    chain_get(segment, kept->body, body, texts + call->timeline.count * sizeof(struct passage));
    memcpy(call->tag, body, call->tag_length);
    memcpy(call->label, body + call->tag_length, label_length);
    call->label[label_length] = '\0';
    memcpy(call->timeline.at, body + texts, call->timeline.count * sizeof(struct passage));
    chain_get(segment, kept->lanes, lanes, lane_count * sizeof *lanes);
    return lane_count;
}
