/* Writes to RocksDB faster than it can compact, with one scope around each write.
 * Usage: rocksdb FOLDER */
#include <ringprof/ringprof.h>
#include <rocksdb/c.h>
#include <stdio.h>
#include <stdlib.h>

#define WRITES 150000

static void check(const char *error)
{
    if (error) {
        fprintf(stderr, "rocksdb: %s\n", error);
        exit(1);
    }
}

static void put(rocksdb_t *db, const rocksdb_writeoptions_t *options, unsigned *seed)
{
    int value[256];
    char *error = NULL;
    for (size_t i = 0; i < sizeof value / sizeof *value; i++)
        value[i] = rand_r(seed);
    RINGPROF_SCOPE("db_put");
    rocksdb_put(db, options, (char *)value, 16, (char *)value, sizeof value, &error);
    check(error);
}

int main(int count, char **arguments)
{
    char *error = NULL;
    unsigned seed = 1;
    check(count == 2 ? NULL : "name a folder for the database");
    rocksdb_options_t *options = rocksdb_options_create();
    rocksdb_options_set_create_if_missing(options, 1);
    /* Small tables, so that compaction falls behind within seconds. */
    rocksdb_options_set_write_buffer_size(options, 4 << 20);
    rocksdb_options_set_max_write_buffer_number(options, 16);
    rocksdb_options_set_level0_slowdown_writes_trigger(options, 5);
    rocksdb_options_set_level0_stop_writes_trigger(options, 5);
    rocksdb_t *db = rocksdb_open(options, arguments[1], &error);
    check(error);
    rocksdb_writeoptions_t *write_options = rocksdb_writeoptions_create();
    for (int i = 0; i < WRITES; i++)
        put(db, write_options, &seed);
    rocksdb_close(db);
    rocksdb_writeoptions_destroy(write_options);
    rocksdb_options_destroy(options);
}
