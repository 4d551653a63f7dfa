/* A JIT's perf map, against a list of all its lines. */
#include "symbolize/perf_map.h"
#include "unit.h"

#include <sys/mman.h>
#include <unistd.h>

#define BASE 0x1000
#define CODE_BYTES 40000

static uint64_t bytes_read;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
ssize_t __real_pread(int fd, void *to, size_t length, off_t offset);
ssize_t __wrap_pread(int fd, void *to, size_t length, off_t offset);

ssize_t __wrap_pread(int fd, void *to, size_t length, off_t offset)
{
    ssize_t got = __real_pread(fd, to, length, offset);
    bytes_read += got > 0 ? (uint64_t)got : 0;
    return got;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static const char *name_at(struct perf_map *map, int fd, uint64_t address)
{
    perf_map_find(map, address);
    perf_map_update(map, fd, BASE);
    const struct perf_map_address *entry = perf_map_find(map, address);
    return entry ? entry->names[0] : "";
}

TEST(a_later_line_ends_those_that_it_overlaps)
{
    static uint32_t owners[CODE_BYTES + 128]; /* the number of each byte's line, or 0 */
    unsigned short seed[3] = {1, 2, 3};
    struct perf_map map = {0};
    int fd = memfd_create("map", 0);
    for (uint32_t line = 1; line <= 20000; line++) {
        uint32_t start = (uint32_t)nrand48(seed) % CODE_BYTES + 1;
        uint32_t end = start + (uint32_t)nrand48(seed) % 60 + 1;
        dprintf(fd, line % 2 ? "%x %x f%u\n" : "0x%016X 0x%X\tf%u\r\n", BASE + start, end - start,
                line);
        for (uint32_t at = start - 1, old = owners[start]; old && owners[at] == old; at--)
            owners[at] = 0;
        for (uint32_t at = end, old = owners[end - 1]; old && owners[at] == old; at++)
            owners[at] = 0;
        for (uint32_t at = start; at < end; at++)
            owners[at] = line;
        if (line % 500)
            continue;
        for (int i = 0; i < 200; i++)
            perf_map_find(&map, (uint64_t)nrand48(seed) % CODE_BYTES);
        perf_map_update(&map, fd, BASE);
        assert_true(map.known.count >= line / 4);
        for (uint32_t i = 0; i < map.known.count; i++) {
            const struct perf_map_address *entry = perf_map_find(&map, map.known.at[i].address);
            char wanted[16];
            snprintf(wanted, sizeof wanted, "f%u", owners[map.known.at[i].address]);
            assert_string_equal(entry ? entry->names[0] : "f0", wanted);
        }
    }
    perf_map_close(&map);
    close(fd);
}

TEST(an_update_costs_what_was_appended)
{
    struct perf_map map = {0};
    int fd = memfd_create("map", 0);
    for (uint32_t i = 0; i < 200000; i++)
        dprintf(fd, "%x 40 LazyCompile:*function%u /srv/app/lib/file.js\n", BASE + 64 * i, i);
    assert_non_null(strstr(name_at(&map, fd, 64 * 7), "function7 "));
    assert_true(bytes_read > 10 * MIB);
    bytes_read = 0;
    dprintf(fd, "10001000 10 last");
    assert_string_equal(name_at(&map, fd, 0x10000000), "");
    dprintf(fd, "_compiled\n");
    assert_string_equal(name_at(&map, fd, 0x10000000), "last_compiled");
    assert_non_null(strstr(name_at(&map, fd, 64 * 99999 + 63), "function99999 "));
    assert_in_range(bytes_read, 1, 256 * KIB);
    assert_in_range(map.blocks.count, 1, 200);
    perf_map_close(&map);
    close(fd);
}

TEST(a_map_may_be_written_anew_or_be_of_any_size)
{
    struct perf_map map = {0};
    int fd = memfd_create("map", 0);
    dprintf(fd, "1000 10 old\n");
    assert_string_equal(name_at(&map, fd, 0), "old");
    lseek(fd, 0, SEEK_SET);
    dprintf(fd, "1010 10 new\n2000 10 %0100000d 3000 10 inside\n4000 10 next\n", 0);
    assert_string_equal(name_at(&map, fd, 0), "");
    assert_string_equal(name_at(&map, fd, 0x10), "new");
    assert_string_equal(name_at(&map, fd, 0x2000), "");
    assert_string_equal(name_at(&map, fd, 0x3000), "next");
    lseek(fd, (off_t)64 << 30, SEEK_SET);
    dprintf(fd, "\n5000 10 far\n");
    bytes_read = 0;
    assert_string_equal(name_at(&map, fd, 0x4000), "far");
    assert_in_range(bytes_read, 1, 1025 * (uint64_t)MIB);
    perf_map_close(&map);
    close(fd);
}

TEST(an_address_keeps_the_names_of_earlier_code_each_once)
{
    struct perf_map map = {0};
    int fd = memfd_create("map", 0);
    dprintf(fd, "1000 10 a\n1000 10 a\n");
    assert_string_equal(name_at(&map, fd, 0), "a");
    assert_null(perf_map_find(&map, 0)->names[1]);
    lseek(fd, 0, SEEK_SET);
    dprintf(fd, "1000 20 b\n1000 10 c\n1000 10 b\n");
    assert_string_equal(name_at(&map, fd, 0), "b");
    assert_string_equal(perf_map_find(&map, 0)->names[1], "c");
    assert_string_equal(perf_map_find(&map, 0)->names[2], "a");
    perf_map_close(&map);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_later_line_ends_those_that_it_overlaps),
        cmocka_unit_test(an_update_costs_what_was_appended),
        cmocka_unit_test(an_address_keeps_the_names_of_earlier_code_each_once),
        cmocka_unit_test(a_map_may_be_written_anew_or_be_of_any_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
