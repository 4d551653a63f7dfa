#include "util/fair_queue.h"

static struct lane *lane_of(struct gate *gate, uid_t uid)
{
    struct lane *unused = NULL;
    for (struct lane *lane = gate->lanes; lane < gate->lanes + GATE_LANES; lane++) {
        if (lane->uid == uid)
            return lane;
        unused = unused || lane->inside || lane->waiting ? unused : lane;
    }
    if (unused)
        unused->uid = uid;
    return unused ? unused : &gate->lanes[GATE_LANES - 1];
}

static void let_in(struct gate *gate)
{
    if (gate->is_opening)
        return;
    gate->is_opening = true;
    for (uint32_t passed = 0; passed < GATE_LANES && gate->inside < gate->most; passed++) {
        struct lane *lane = &gate->lanes[gate->next_lane++ % GATE_LANES];
        if (!lane->waiting || lane->inside >= gate->most_for_user)
            continue;
        struct ticket *ticket = LIST_TAKE(&lane->tickets, struct ticket);
        lane->waiting--;
        lane->inside++;
        gate->inside++;
        ticket->is_inside = true;
        ticket->enter(ticket->context);
        passed = UINT32_MAX; /* so that every lane is looked at again */
    }
    gate->is_opening = false;
}

void gate_join(struct gate *gate, struct ticket *ticket, uid_t uid)
{
    ticket->lane = lane_of(gate, uid);
    ticket->lane->waiting++;
    list_append(&ticket->lane->tickets, &ticket->link);
    let_in(gate);
}

void gate_leave(struct gate *gate, struct ticket *ticket)
{
    struct lane *lane = ticket->lane;
    if (!lane)
        return;
    if (ticket->is_inside) {
        lane->inside--;
        gate->inside--;
    } else {
        lane->waiting--;
        list_remove(&lane->tickets, &ticket->link);
    }
    ticket->lane = NULL;
    ticket->is_inside = false;
    let_in(gate);
}

uint32_t gate_waiting(struct gate *gate, uid_t uid)
{
    return lane_of(gate, uid)->waiting;
}
