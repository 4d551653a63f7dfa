#include "profile/validate.h"

#include "core/format/limits.h"
#include "core/format/sample_kind.h"

static bool fits(struct validator *sequence, const struct item *item)
{
    uint64_t depth_before = sequence->depth;
    /* Only names may come between a slow call and its tracks. */
    if (item->type < ITEM_SLOW && item->type != ITEM_NAME) {
        sequence->in_slow_call = false;
        sequence->tracks = 0;
    }
    if (item->type != ITEM_NAME && item->type != ITEM_LINE && item->type != ITEM_FRAME)
        sequence->frames_left = 0;
    switch (item->type) {
    case ITEM_STACK:
        sequence->frames_left = MOST_KEPT_FRAMES;
        return sequence->in_process && item->stack.role < STACK_ROLES &&
               item->stack.wait < WAIT_KINDS &&
               (item->stack.role < STACK_CAUSE || sequence->in_slow_call);
    case ITEM_FRAME:
        return sequence->frames_left && sequence->frames_left-- &&
               item->sample.type == SAMPLE_NODE_FRAME;
    case ITEM_PROCESS:
        *sequence = (struct validator){.in_process = true};
        return item->info->state < PROCESS_STATES;
    case ITEM_NAME:
        return sequence->in_process && item->name.id >= NAME_FIRST_FREE &&
               item->name.id < WORD_NAME_LIMIT && item->text_length <= NAME_MAX_BYTES;
    case ITEM_THREAD:
        sequence->in_thread = true;
        sequence->depth = 0;
        return sequence->in_process && item->thread.kind < THREAD_KINDS;
    case ITEM_NODE:
        sequence->depth = item->node.depth;
        return sequence->in_thread && item->node.depth &&
               item->node.depth <= min_u64(depth_before + 1, MAX_DEPTH);
    case ITEM_SAMPLE:
        return sequence->in_process && item->sample.parent <= sequence->sample_nodes++ &&
               item->sample.kind < SAMPLE_KINDS_MOST && item->sample.type < SAMPLE_NODE_TYPES &&
               (item->sample.type == SAMPLE_NODE_THREAD) == !item->sample.parent;
    case ITEM_LINE:
        return sequence->in_process && item->line.id < WORD_NAME_LIMIT &&
               item->line.caller < item->line.id;
    case ITEM_EVENT:
        return sequence->in_thread && item->event.depth <= MAX_DEPTH;
    case ITEM_SPAN:
        return sequence->in_process;
    case ITEM_SLOW:
        sequence->tracks = 0;
        return sequence->in_slow_call = sequence->in_process;
    case ITEM_TRACK:
        sequence->slices = 0;
        return sequence->in_slow_call && sequence->tracks++ <= MOST_TRACKS;
    case ITEM_SLICE:
        return sequence->tracks && sequence->slices++ < MOST_SLICES &&
               item->slice.depth <= MAX_DEPTH;
    default:
        return sequence->in_thread;
    }
}

int validate_item(struct validator *sequence, const struct item *untrusted_item)
{
    return fits(sequence, untrusted_item) ? 0 : -EBADMSG;
}
