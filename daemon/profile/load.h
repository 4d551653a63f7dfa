/* The state of reading one snapshot into a profile, and the parts of that which have files of their
 * own. Callers: load.c. */
#pragma once

#include "profile/profile.h"
#include "profile/validate.h"
#include "util/id_map.h"

#define FOLDED_SAMPLE_NODES 131072

struct load {
    struct profile *profile;
    bool subtracts, takes_only_stacks, skips_process;
    uint32_t process;
    bool takes_frames; /* of the last stack */
    struct validator sequence;
    uint64_t pid;
    uint64_t sample_ns;            /* the mean, for samples that have no values of their own */
    struct id_map scopes;          /* by the present process's name ids; 0 for none */
    ARRAY(uint32_t) sample_nodes;  /* its sample items' nodes, by id less one */
    struct id_map lines;           /* by its lines' ids; 0 for none */
    struct id_map short_names;     /* of modules, by name id; 0 until one is needed */
    struct id_map modules;         /* of its timed functions, by scope */
    uint32_t thread;               /* NONE while one that the profile lacks is being subtracted */
    uint32_t above[MAX_DEPTH + 1]; /* the last path of each depth; NONE inside a folded one */
};

static inline uint32_t load_scope_of(const struct load *load, uint64_t name)
{
    if (name == NAME_UNTIMED)
        return NAME_UNTIMED;
    uint32_t scope = id_map_get(&load->scopes, name);
    return scope ? scope : NAME_OTHER;
}

/* These give 0 or -ENOMEM. */
int load_add_name(struct load *load, const struct item *item);
int load_add_line(struct load *load, const struct item_line *line);
int load_add_sample(struct load *load, const struct item_sample *sample);

/* Sets the node's name, module and key. The first two are NONE if memory is out. */
void load_describe_frame(struct load *load, const struct item_sample *sample,
                         struct sample_node *node);

/* NONE if memory is out. */
uint32_t load_intern_text(struct profile *profile, char *text);
