/* The files that hosts have handed over for their names. Each is kept once for a user, while one of
 * that user's hosts has it. Callers: the loop; module_list_open is for the worker that holds a
 * copy. */
#pragma once

#include "util/array.h"

#include <sys/types.h>

/* All zero is empty. */
struct module_list {
    ARRAY(struct stored_module *) held;
};

/* A host has told of a module, with its file or with -1. Takes the file over, and gives whether to
 * ask for it. */
bool module_store_add(struct module_list *list, uid_t uid, const char *untrusted_identity,
                      int untrusted_fd);

/* Of those whose files have come. */
struct module_list module_list_copy(const struct module_list *list);

/* A new descriptor, or -1. */
int module_list_open(const struct module_list *list, const char *identity);

void module_list_free(struct module_list *list);
