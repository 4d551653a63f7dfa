#include "core/slowlog/slow_calls.h"

#include "core/shm/cell_string.h"
#include "core/shm/slab.h"

#define WINDOWS_IN_A_LONG_ONE 30
#define TOP_LIST_BYTES 256
/* Shares of the slow calls' memory: from the first on a row keeps two calls, from the second on it
 * keeps one, and at the third the shortest calls of all names go. */
#define TIGHT_PERCENT 50
#define VERY_TIGHT_PERCENT 70
#define FULL_PERCENT 85

enum row { ROW_EVER, ROW_SHORT, ROW_LAST_SHORT, ROW_LONG, ROW_LAST_LONG };

/* What a row ranks by. Calls that mostly wait must not crowd out those that are slow in their work.
 */
enum measure { BY_DURATION, BY_WORK, MEASURES };

/* Each row is longest first. A call may stand in several, and goes when it has left them all. */
struct top_list {
    uint32_t rows[SLOW_ROWS][SLOW_RANKS];
    uint64_t window;
    uint32_t is_pending, next_pending;
    uint32_t work_rows[SLOW_ROWS][SLOW_WORK_RANKS];
};
_Static_assert(sizeof(struct top_list) <= TOP_LIST_BYTES, "a podium fits its size class");

struct kept {
    struct item_slow is;
    uint64_t start_ns;
    uint32_t body, tracks; /* chains */
    uint8_t tag_length, label_length, slice_count, track_count;
    uint8_t is_pending, padding[3];
    uint32_t cause, holder;
};
_Static_assert(sizeof(struct kept) <= CELL_BYTES, "a call fits a cell");

#define BODY_BYTES (TAG_BYTES + LABEL_BYTES + MOST_SLICES * sizeof(struct slice))

static struct kept *kept_at(const struct segment *segment, uint32_t at)
{
    return segment_at(segment, at);
}

static uint32_t ranks(const struct segment *segment)
{
    return slab_slow_is_under(segment, TIGHT_PERCENT)        ? SLOW_RANKS
           : slab_slow_is_under(segment, VERY_TIGHT_PERCENT) ? 2
                                                             : 1;
}

static uint32_t places(enum measure measure)
{
    return measure == BY_WORK ? SLOW_WORK_RANKS : SLOW_RANKS;
}

static uint32_t *row_of(struct top_list *top_list, enum measure measure, enum row row)
{
    return measure == BY_WORK ? top_list->work_rows[row] : top_list->rows[row];
}

/* Of all rows, one after the other. */
static uint32_t *place_at(struct top_list *top_list, uint32_t index)
{
    uint32_t later = index - SLOW_ROWS * SLOW_RANKS;
    return index < SLOW_ROWS * SLOW_RANKS
               ? &top_list->rows[index / SLOW_RANKS][index % SLOW_RANKS]
               : &top_list->work_rows[later / SLOW_WORK_RANKS][later % SLOW_WORK_RANKS];
}

static uint64_t measure_ns(const struct segment *segment, uint32_t at, enum measure measure)
{
    const struct item_slow *call = &kept_at(segment, at)->is;
    return measure == BY_WORK ? item_slow_work_ns(call) : call->duration_ns;
}

static uint64_t least_ns(const struct segment *segment, uint32_t name, enum measure measure)
{
    const struct name *entry = segment_name(segment, name);
    struct top_list *top_list = segment_at(segment, entry->top_list);
    if (load_relaxed(&entry->kind) == NAME_IDLE)
        return UINT64_MAX;
    uint32_t last =
        entry->top_list && top_list->window == segment->header->slow_window
            ? row_of(top_list, measure, ROW_SHORT)[min_u64(ranks(segment), places(measure)) - 1]
            : 0;
    return max_u64(
        last ? measure_ns(segment, last, measure) + 1 : 0,
        max_u64(segment->header->slow_floor_ns, measure == BY_WORK ? SLOW_LEAST_WORK_NS : 0));
}

uint64_t slow_least_ns(const struct segment *segment, uint32_t name)
{
    return min_u64(least_ns(segment, name, BY_DURATION), least_ns(segment, name, BY_WORK));
}

bool slow_is_wanted(const struct segment *segment, uint32_t name, uint64_t duration_ns,
                    uint64_t work_ns)
{
    return duration_ns >= least_ns(segment, name, BY_DURATION) ||
           work_ns >= least_ns(segment, name, BY_WORK);
}

static void discard(struct segment *segment, uint32_t at)
{
    cell_string_free(segment, kept_at(segment, at)->body);
    cell_string_free(segment, kept_at(segment, at)->tracks);
    cell_string_free(segment, kept_at(segment, at)->cause);
    cell_string_free(segment, kept_at(segment, at)->holder);
    slab_free_slow(segment, at, CELL_BYTES);
}

static void discard_if_unplaced(struct segment *segment, struct top_list *top_list, uint32_t at)
{
    for (uint32_t i = 0; i < SLOW_PLACES && at; i++)
        at = *place_at(top_list, i) == at ? 0 : at;
    if (at)
        discard(segment, at);
}

static void replace(struct segment *segment, struct top_list *top_list, uint32_t *rank, uint32_t at)
{
    uint32_t old = *rank;
    *rank = at;
    program_order();
    discard_if_unplaced(segment, top_list, old);
}

static void age_row(struct segment *segment, struct top_list *top_list, enum row row)
{
    for (enum measure measure = 0; measure < MEASURES; measure++) {
        uint32_t *from = row_of(top_list, measure, row), *to = row_of(top_list, measure, row + 1);
        for (uint32_t rank = 0; rank < places(measure); rank++) {
            replace(segment, top_list, &to[rank], from[rank]);
            from[rank] = 0;
        }
    }
}

/* Gives whether any call is left. */
static bool trim(struct segment *segment, struct top_list *top_list)
{
    uint32_t kept = ranks(segment);
    bool has_call = false;
    for (uint32_t i = 0; i < SLOW_PLACES; i++) {
        uint32_t *rank = place_at(top_list, i);
        if (*rank && (i % places(i < SLOW_ROWS * SLOW_RANKS ? BY_DURATION : BY_WORK) >= kept ||
                      kept_at(segment, *rank)->is.duration_ns < segment->header->slow_floor_ns))
            replace(segment, top_list, rank, 0);
        has_call |= *rank != 0;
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
        uint32_t at = segment_name(segment, name)->top_list;
        struct top_list *top_list = segment_at(segment, at);
        if (!at || trim(segment, top_list) || top_list->is_pending)
            continue;
        segment_name(segment, name)->top_list = 0;
        slab_free_slow(segment, at, TOP_LIST_BYTES);
    }
}

/* The rows of the last window stay until there is a call of a later one. */
static void catch_up(struct segment *segment, struct top_list *top_list)
{
    uint64_t window = segment->header->slow_window, before = top_list->window;
    if (before == window)
        return;
    top_list->window = window;
    program_order();
    age_row(segment, top_list, ROW_SHORT);
    if (before / WINDOWS_IN_A_LONG_ONE != window / WINDOWS_IN_A_LONG_ONE)
        age_row(segment, top_list, ROW_LONG);
    trim(segment, top_list);
}

static void enter_row(struct segment *segment, struct top_list *top_list, enum measure measure,
                      enum row row, uint32_t at)
{
    uint32_t *calls = row_of(top_list, measure, row), rank = 0, all = places(measure);
    uint32_t count = (uint32_t)min_u64(ranks(segment), all);
    while (rank < count && calls[rank] &&
           measure_ns(segment, calls[rank], measure) >= measure_ns(segment, at, measure))
        rank++;
    if (rank == count ||
        (measure == BY_WORK && measure_ns(segment, at, measure) < SLOW_LEAST_WORK_NS))
        return;
    uint32_t last = calls[all - 1];
    for (uint32_t i = all - 1; i > rank; i--)
        store_relaxed(&calls[i], calls[i - 1]);
    store_relaxed(&calls[rank], at);
    program_order();
    discard_if_unplaced(segment, top_list, last);
    if (count < all)
        replace(segment, top_list, &calls[count], 0);
}

static uint32_t store(struct segment *segment, const struct slow_call *call)
{
    unsigned char body[BODY_BYTES];
    struct kept kept = {call->is,
                        call->start_ns,
                        .tag_length = (uint8_t)min_u64(call->tag_length, TAG_BYTES),
                        .label_length = (uint8_t)strnlen(call->label, LABEL_BYTES - 1),
                        .slice_count = (uint8_t)call->timeline.count,
                        .is_pending = call->is.duration_ns >= TRACKS_LEAST_NS,
                        .cause = call->cause,
                        .holder = call->holder};
    size_t texts = kept.tag_length + (size_t)kept.label_length;
    size_t length = texts + kept.slice_count * sizeof(struct slice);
    memcpy(body, call->tag, kept.tag_length);
    memcpy(body + kept.tag_length, call->label, kept.label_length);
    memcpy(body + texts, call->timeline.at, length - texts);
    kept.is.start_unix_ns = call->start_ns + segment->header->unix_offset_ns;
    kept.body = cell_string_put(segment, body, length);
    uint32_t at = kept.body || !length ? slab_take_slow(segment, CELL_BYTES, 100) : 0;
    if (at)
        *kept_at(segment, at) = kept;
    else
        cell_string_free(segment, kept.body);
    return at;
}

void slow_keep(struct segment *segment, const struct slow_call *call)
{
    struct header *header = segment->header;
    struct name *name = segment_name(segment, (uint32_t)call->is.name);
    segment_note_progress(segment);
    if (!slab_slow_is_under(segment, FULL_PERCENT) && header->slow_floor_ns < SLOW_WINDOW_NS)
        make_room(segment);
    if (!name->top_list)
        name->top_list = slab_take_slow(segment, TOP_LIST_BYTES, 100);
    struct top_list *top_list = segment_at(segment, name->top_list);
    bool has_list = name->top_list && segment_spend(segment, 32);
    if (has_list)
        catch_up(segment, top_list);
    uint32_t at = has_list ? store(segment, call) : 0;
    if (!at) {
        cell_string_free(segment, call->cause);
        cell_string_free(segment, call->holder);
        return;
    }
    for (enum measure measure = 0; measure < MEASURES; measure++) {
        enter_row(segment, top_list, measure, ROW_SHORT, at);
        enter_row(segment, top_list, measure, ROW_LONG, at);
        enter_row(segment, top_list, measure, ROW_EVER, at);
    }
    if (kept_at(segment, at)->is_pending && !top_list->is_pending) {
        top_list->is_pending = true;
        top_list->next_pending = header->first_pending;
        program_order();
        header->first_pending = name->top_list;
    }
    discard_if_unplaced(segment, top_list, at);
}

static uint32_t list(struct top_list *top_list, uint32_t calls[SLOW_PLACES])
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < SLOW_PLACES; i++) {
        uint32_t at = *place_at(top_list, i);
        for (uint32_t seen = 0; seen < count && at; seen++)
            at = calls[seen] == at ? 0 : at;
        if (at)
            calls[count++] = at;
    }
    return count;
}

struct completion {
    uint64_t least_ns, until_ns;
    track_finder find;
    void *context;
};

/* Gives whether some call has to wait. */
static bool complete(struct segment *segment, struct top_list *top_list, struct completion job)
{
    uint32_t calls[SLOW_PLACES];
    struct track tracks[MOST_TRACKS];
    bool must_wait = false;
    for (uint32_t i = list(top_list, calls); i-- > 0;) {
        struct kept *kept = kept_at(segment, calls[i]);
        if (!kept->is_pending || kept->is.duration_ns < job.least_ns ||
            kept->start_ns + kept->is.duration_ns > job.until_ns) {
            must_wait |= kept->is_pending;
            continue;
        }
        int count = job.find(job.context, &kept->is, kept->start_ns, tracks);
        segment_note_progress(segment);
        kept->tracks =
            count > 0 ? cell_string_put(segment, tracks, (size_t)count * sizeof *tracks) : 0;
        program_order();
        kept->track_count = kept->tracks ? (uint8_t)count : 0;
        kept->is.flags |= kept->tracks || !count ? SLOW_HAS_TRACKS : 0;
        kept->is_pending = false;
    }
    return must_wait;
}

void slow_complete(struct segment *segment, uint64_t until_ns, track_finder find, void *context)
{
    struct completion job = {100 * TRACKS_LEAST_NS, until_ns, find, context};
    for (; job.least_ns >= TRACKS_LEAST_NS; job.least_ns /= 10) {
        uint32_t *link = &segment->header->first_pending;
        while (*link && segment_spend(segment, 32)) {
            struct top_list *top_list = segment_at(segment, *link);
            if (complete(segment, top_list, job)) {
                link = &top_list->next_pending;
            } else {
                *link = top_list->next_pending;
                top_list->is_pending = false;
            }
        }
    }
}

void slow_rotate(struct segment *segment, uint64_t now_ns)
{
    struct header *header = segment->header;
    uint64_t window = (now_ns + header->unix_offset_ns) / SLOW_WINDOW_NS;
    if (window == header->slow_window)
        return;
    header->slow_window = window;
    if (slab_slow_is_under(segment, VERY_TIGHT_PERCENT))
        header->slow_floor_ns /= 4;
    for (uint32_t name = 0, count = load_relaxed(&header->name_count);
         segment->call_rates && name < count; name++) {
        if (segment->call_rates[name].slow_ns)
            segment->call_rates[name].slow_ns = 0;
    }
}

uint32_t slow_list(const struct segment *segment, uint32_t name, uint32_t calls[SLOW_PLACES])
{
    uint32_t top_list = segment_name(segment, name)->top_list;
    return top_list ? list(segment_at(segment, top_list), calls) : 0;
}

uint32_t slow_read(const struct segment *segment, uint32_t at, struct slow_call *call,
                   struct track tracks[MOST_TRACKS])
{
    unsigned char body[BODY_BYTES];
    const struct kept *kept = kept_at(segment, at);
    size_t label_length = min_u64(kept->label_length, LABEL_BYTES - 1);
    uint32_t track_count = (uint32_t)min_u64(kept->track_count, MOST_TRACKS);
    call->is = kept->is;
    call->start_ns = kept->start_ns;
    call->cause = kept->cause;
    call->holder = kept->holder;
    if (clock_is_step(kept->start_ns + segment->header->unix_offset_ns - kept->is.start_unix_ns))
        call->is.start_unix_ns = kept->start_ns + segment->header->unix_offset_ns;
    call->tag_length = (uint32_t)min_u64(kept->tag_length, TAG_BYTES);
    call->timeline.count = (uint32_t)min_u64(kept->slice_count, MOST_SLICES);
    size_t texts = call->tag_length + label_length;
    cell_string_get(segment, kept->body, body, texts + call->timeline.count * sizeof(struct slice));
    memcpy(call->tag, body, call->tag_length);
    memcpy(call->label, body + call->tag_length, label_length);
    call->label[label_length] = '\0';
    memcpy(call->timeline.at, body + texts, call->timeline.count * sizeof(struct slice));
    cell_string_get(segment, kept->tracks, tracks, track_count * sizeof *tracks);
    return track_count;
}
