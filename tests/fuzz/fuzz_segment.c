/* The input is a list of changes to a true segment, which is far too large to mutate as bytes.
 * Each is 8 bytes: where, how, and a value. Changes may also land between the daemon's reads. */
#include "fuzz.h"
#include "ingest/ingest.h"
#include "rig.h"

#include <string.h>

struct change {
    uint16_t place;
    uint8_t how, when;
    uint32_t value;
};

static struct rig original, changed;
static ARRAY(uint32_t) places; /* of the words that are in use, and those beside them */
static const uint8_t *changes;
static size_t change_count, reads;

static void find_places(void)
{
    const uint32_t *words = segment_at(&original.segment, 0);
    for (uint32_t i = 0; i + 2 < original.segment.header->used_bytes / 4; i++) {
        bool is_in_header = i < offsetof(struct header, info.version) / 4;
        if (is_in_header || words[i] || words[i + 1] || words[i + 2] || words[i - 1] ||
            words[i - 2])
            *array_add(&places) = i;
    }
}

static void apply(size_t when)
{
    uint32_t *words = segment_at(&changed.segment, 0);
    for (size_t i = 0; i < change_count; i++) {
        struct change change;
        memcpy(&change, changes + i * sizeof change, sizeof change);
        if ((change.when < 224 ? 0 : change.when - 224U) != when)
            continue;
        uint32_t *word = &words[places.at[change.place % places.count]];
        const uint32_t values[] = {change.value, *word ^ 1U << change.value % 32,
                                   words[places.at[change.value % places.count]],
                                   change.value % 64};
        *word = values[change.how % COUNT_OF(values)];
    }
}

static bool read_while_changing(void *rig, void *to, uint32_t offset, uint32_t length)
{
    apply(reads++);
    return rig_read(rig, to, offset, length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!places.count) {
        rig_open_sample(&original);
        rig_open(&changed, SEGMENT_MIN_CAP_BYTES, 0);
        find_places();
    }
    memcpy(changed.segment.base, original.segment.base, original.segment.header->used_bytes);
    changes = data;
    change_count = size / sizeof(struct change);
    reads = 0;
    struct ingest ingest = {.detail = DETAIL_ALL};
    /* Whatever the daemon accepts must load, or one host could spoil everybody's answer. */
    if (ingest_segment(&ingest, read_while_changing, &changed) == 0 &&
        fuzz_snapshot(ingest.snapshot) != 0)
        abort();
    blob_drop(ingest.snapshot);
    return 0;
}
