/* Each allocation between a segment and a reply fails in turn. The linker sends them here. */
#include "ingest/ingest.h"
#include "profile/merge.h"
#include "query/table.h"
#include "rig.h"
#include "unit.h"

static long countdown;

static bool must_fail(void)
{
    return --countdown == 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void *__real_realloc(void *old, size_t bytes);

void *__wrap_malloc(size_t bytes)
{
    return must_fail() ? NULL : __real_malloc(bytes);
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return must_fail() ? NULL : __real_calloc(count, bytes);
}

void *__wrap_realloc(void *old, size_t bytes)
{
    return must_fail() ? NULL : __real_realloc(old, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int put_views(struct sink *sink, void *snapshot)
{
    struct profile profile;
    int error = profile_start(&profile);
    error = error ? error : profile_add(&profile, snapshot);
    error = error ? error : profile_finish(&profile);
    profile.baseline = &profile;
    for (const struct query *query = queries; query->name && !error; query++) {
        struct request request = query_request(query);
        request.limit = 5;
        if (query->put_json)
            error = query_put_json(&profile, &request, sink);
        if (query->put_text && !error)
            error = query->put_text(&profile, &request, &(struct screen){sink, 80});
    }
    profile_free(&profile);
    return error;
}

static int answer(struct rig *rig)
{
    struct ingest ingest = {.detail = DETAIL_ALL};
    struct blob *folded = NULL, *both = NULL, *reply = NULL;
    int error = ingest_segment(&ingest, rig_read, rig);
    error = error ? error : merge_folded(&ingest.snapshot, 1, &folded);
    error =
        error ? error : merge_side_by_side((struct blob *[]){ingest.snapshot, folded}, 2, &both);
    error = error ? error : blob_fill(&reply, SIZE_MAX, put_views, both);
    assert_true(error || strstr((char *)reply->bytes, "\"name\":\"n3\""));
    blob_drop(reply);
    blob_drop(both);
    blob_drop(folded);
    blob_drop(ingest.snapshot);
    return error;
}

TEST(every_failed_allocation_is_an_error_and_no_crash)
{
    struct rig rig;
    long failures = 0;
    rig_open_sample(&rig);
    for (long turn = 1; countdown <= 0; turn++) {
        countdown = turn;
        int error = answer(&rig);
        assert_true(error == -ENOMEM || error == 0);
        assert_true(countdown <= 0 || error == 0);
        failures += error != 0;
    }
    countdown = 0;
    assert_true(failures > 100);
    rig_close(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_failed_allocation_is_an_error_and_no_crash),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
