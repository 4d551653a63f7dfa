/* engine REQUESTS: serves a fixed series of requests from SQLite, in memory, and says how many that
 * was and a checksum of their results. With 0 it goes on until its input is closed, and says so at
 * each line of that. Its time is in user code with many small calls. */
#include <poll.h>
#include <sqlite3.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ROWS 5000

static sqlite3 *db;
static uint64_t checksum;

static int take_row(void *unused, int count, char **values, char **names)
{
    (void)unused;
    (void)names;
    for (int i = 0; i < count; i++) {
        for (const char *at = values[i]; at && *at; at++)
            checksum = checksum * 31 + (unsigned char)*at;
    }
    return 0;
}

static void run(char *sql)
{
    if (!sql || sqlite3_exec(db, sql, take_row, NULL, NULL) != SQLITE_OK) {
        fprintf(stderr, "%s\n", sqlite3_errmsg(db));
        exit(1);
    }
    sqlite3_free(sql);
}

static __attribute__((noinline)) void serve(long request)
{
    int key = (int)(request * 7919 % ROWS);
    run(sqlite3_mprintf("REPLACE INTO items VALUES (%d, %d, 'item %d', %d)", key, key % 200,
                        key * 31 % 997, (int)(request % 1000)));
    run(sqlite3_mprintf("SELECT name, price FROM items WHERE id = %d", key / 2));
    run(sqlite3_mprintf("SELECT count(*), sum(price), max(upper(name)) FROM items WHERE shop = %d",
                        key % 200));
    run(sqlite3_mprintf("SELECT id FROM items WHERE id BETWEEN %d AND %d AND name LIKE '%%1%%' "
                        "ORDER BY price, id LIMIT 3",
                        key, key + 20));
}

int main(int count, char **arguments)
{
    long wanted = count > 1 ? strtol(arguments[1], NULL, 10) : 0, done = 0;
    char byte = '\n';
    if (sqlite3_open(":memory:", &db) != SQLITE_OK)
        return 1;
    run(sqlite3_mprintf("CREATE TABLE items (id INTEGER PRIMARY KEY, shop, name, price);"
                        "CREATE INDEX by_shop ON items (shop)"));
    for (puts("ready"), fflush(stdout); !wanted || done < wanted;) {
        serve(done++);
        if (wanted || done % 16 || poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) == 0)
            continue;
        if (read(STDIN_FILENO, &byte, 1) != 1)
            break;
        if (byte == '\n' && printf("%ld\n", done) > 0)
            fflush(stdout);
    }
    printf("%ld %llu\n", done, (unsigned long long)checksum);
    return 0;
}
