/* The daemon's queues, at which users take turns. */
#include "rig.h"
#include "unit.h"
#include "util/fair_queue.h"

#define USERS 5
#define MOST 6
#define MOST_FOR_USER 4

struct guest {
    struct ticket ticket;
    uid_t uid;
    enum { AWAY, WAITING, INSIDE } state;
    uint64_t joined;
};

static struct fair_queue queue;
static struct guest guests[200];

static uint32_t count(uid_t uid, unsigned state)
{
    uint32_t found = 0;
    for (size_t i = 0; i < COUNT_OF(guests); i++)
        found += guests[i].uid == uid && guests[i].state == state;
    return found;
}

static void enter(void *context)
{
    struct guest *guest = context;
    assert_int_equal(guest->state, WAITING);
    guest->state = INSIDE;
    for (size_t i = 0; i < COUNT_OF(guests); i++)
        assert_false(guests[i].uid == guest->uid && guests[i].state == WAITING &&
                     guests[i].joined < guest->joined);
}

static void join(struct guest *guest, uid_t uid)
{
    static uint64_t joined;
    *guest = (struct guest){{enter, guest}, uid, WAITING, ++joined};
    fair_queue_join(&queue, &guest->ticket, uid);
}

static void leave(struct guest *guest)
{
    guest->state = AWAY;
    fair_queue_leave(&queue, &guest->ticket);
}

static void reset(uint32_t most, uint32_t most_for_user)
{
    queue = (struct fair_queue){most, most_for_user};
    memset(guests, 0, sizeof guests);
}

TEST(nobody_passes_a_cap_or_waits_without_need)
{
    reset(MOST, MOST_FOR_USER);
    for (int step = 0; step < 20000; step++) {
        /* Few guests at times, so that the gate is not always full. */
        struct guest *guest = &guests[rig_random(step / 1000 % 2 ? 12 : COUNT_OF(guests))];
        if (step % 1000 == 0) {
            for (size_t i = 0; i < COUNT_OF(guests); i++)
                leave(&guests[i]);
        }
        if (guest->state == AWAY)
            join(guest, rig_random(2) ? 0 : (uid_t)rig_random(USERS));
        else
            leave(guest);
        uint32_t inside = 0, could_enter = 0;
        for (uid_t uid = 0; uid < USERS; uid++) {
            assert_in_range(count(uid, INSIDE), 0, MOST_FOR_USER);
            assert_int_equal(fair_queue_waiting(&queue, uid), count(uid, WAITING));
            inside += count(uid, INSIDE);
            could_enter += count(uid, WAITING) && count(uid, INSIDE) < MOST_FOR_USER;
        }
        assert_in_range(inside, could_enter ? MOST : 0, MOST);
    }
}

TEST(a_long_line_of_one_user_holds_another_up_for_one_turn)
{
    reset(1, 1);
    for (size_t i = 0; i < 100; i++)
        join(&guests[i], 1000);
    join(&guests[100], 1001);
    leave(&guests[0]);
    assert_int_equal(guests[100].state, INSIDE);
    leave(&guests[100]);
    assert_int_equal(guests[1].state, INSIDE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nobody_passes_a_cap_or_waits_without_need),
        cmocka_unit_test(a_long_line_of_one_user_holds_another_up_for_one_turn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
