#include "util/fair_queue.h"

static struct user_queue *user_of(struct fair_queue *queue, uid_t uid)
{
    struct user_queue *unused = NULL;
    for (struct user_queue *user = queue->users; user < queue->users + FAIR_QUEUE_USERS; user++) {
        if (user->uid == uid)
            return user;
        unused = unused || user->inside || user->waiting ? unused : user;
    }
    if (unused)
        unused->uid = uid;
    return unused ? unused : &queue->users[FAIR_QUEUE_USERS - 1];
}

static void let_in(struct fair_queue *queue)
{
    if (queue->is_opening)
        return;
    queue->is_opening = true;
    for (uint32_t passed = 0; passed < FAIR_QUEUE_USERS && queue->inside < queue->most; passed++) {
        struct user_queue *user = &queue->users[queue->next_user++ % FAIR_QUEUE_USERS];
        if (!user->waiting || user->inside >= queue->most_for_user)
            continue;
        struct ticket *ticket = LIST_TAKE(&user->tickets, struct ticket);
        user->waiting--;
        user->inside++;
        queue->inside++;
        ticket->is_inside = true;
        ticket->enter(ticket->context);
        passed = UINT32_MAX; /* so that every track is looked at again */
    }
    queue->is_opening = false;
}

void fair_queue_join(struct fair_queue *queue, struct ticket *ticket, uid_t uid)
{
    ticket->user = user_of(queue, uid);
    ticket->user->waiting++;
    list_append(&ticket->user->tickets, &ticket->link);
    let_in(queue);
}

void fair_queue_leave(struct fair_queue *queue, struct ticket *ticket)
{
    struct user_queue *user = ticket->user;
    if (!user)
        return;
    if (ticket->is_inside) {
        user->inside--;
        queue->inside--;
    } else {
        user->waiting--;
        list_remove(&user->tickets, &ticket->link);
    }
    ticket->user = NULL;
    ticket->is_inside = false;
    let_in(queue);
}

uint32_t fair_queue_waiting(struct fair_queue *queue, uid_t uid)
{
    return user_of(queue, uid)->waiting;
}
