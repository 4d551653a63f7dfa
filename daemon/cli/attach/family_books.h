/* Counts the CPU time of children that was not seen while they ran, which the kernel gives to the
 * process that waits for them. Callers: followed.c. */
#pragma once

#include "cli/attach/attached_process.h"

/* All of a new process's time counts, and of another only that from now on. */
void family_books_open(struct attached_process *process, bool is_new);

/* For a process that has ended. */
void family_books_close(struct attached_process *process);

/* Adds to the process's CPU time that of its ended children which is not in their own. */
void family_books_review(struct attached_process *process, const struct list *all);
