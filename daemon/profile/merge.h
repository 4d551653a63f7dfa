/* Makes one snapshot out of several. All give the errors of profile_add. Callers: any thread. */
#pragma once

#include "profile/profile.h"

/* Keeps every process as it is. */
int merge_side_by_side(struct blob *const *snapshots, size_t count, struct blob **result);

/* Makes one ended process of them all, of bounded size. */
int merge_folded(struct blob *const *snapshots, size_t count, struct blob **result);

/* Leaves as many slow calls as that keeps. */
void merge_thin_slow_calls(struct profile *profile);

/* Starts a profile and adds them all. Call profile_free whatever this gives. */
int merge_load(struct profile *profile, enum folding folding, struct blob *const *snapshots,
               size_t count);

/* Checks a snapshot's bytes, and gives the process info of its first process. */
int merge_first_info(const struct blob *snapshot, struct process_info *info);

enum saved { SAVE_TOTALS = 1, SAVE_SLOW_CALLS = 2 };

/* `parts` is one of those or both. */
int save_profile(const struct profile *profile, unsigned parts, struct blob **result);

/* A snapshot of a process of which nothing else is known. */
int save_info(const struct process_info *info, struct blob **snapshot);

bool merge_has_slow_calls(const struct blob *snapshot);
