#include "server/hosts/function_match.h"

#include "core/format/snapshot.h"
#include "core/util/glob.h"
#include "server/hosts/ingest_names.h"
#include "util/function_name.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct choice {
    const char *pattern;
    unsigned char bits[WORD_NAME_LIMIT / 8];
};

/* A function without a symbol matches only *. */
static int choose(void *context, const struct item *item)
{
    struct choice *choice = context;
    if (item->type != ITEM_NAME || item->name.kind < NAME_ADDRESS)
        return 0;
    bool matches = item->name.kind == NAME_ADDRESS
                       ? strcmp(choice->pattern, "*") == 0
                       : function_name_matches(glob_matches_function, choice->pattern, item->text,
                                               item->text_length);
    choice->bits[item->name.id / 8] |= (unsigned char)(matches << item->name.id % 8);
    return 0;
}

int function_match_make(const struct identity *identity, const struct module_list *modules,
                        int untrusted_list, const char *pattern)
{
    struct ingest ingest = {*identity};
    struct choice *choice = calloc(1, sizeof *choice);
    int fd = choice ? ingest_answer(&ingest, untrusted_list) : -ENOMEM;
    if (choice && fd == 0) {
        ingest_names_add(&ingest, modules);
        choice->pattern = pattern;
        snapshot_read(ingest.snapshot->bytes, ingest.snapshot->length, choose, choice);
        fd = memfd_create("choice", MFD_CLOEXEC);
        if (fd >= 0 && write(fd, choice->bits, sizeof choice->bits) != sizeof choice->bits)
            fd = close(fd) - 1;
        fd = fd < 0 ? -ENOMEM : fd;
    }
    blob_drop(ingest.snapshot);
    free(choice);
    return fd;
}
