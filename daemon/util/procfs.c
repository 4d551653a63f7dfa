#include "util/procfs.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

static FILE *open_file(pid_t pid, const char *file)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%ld/%s", (long)pid, file);
    return fopen(path, "re");
}

bool procfs_text(pid_t pid, const char *file, char *text, size_t bytes)
{
    FILE *stream = open_file(pid, file);
    if (!stream)
        return false;
    text[fread(text, 1, bytes - 1, stream)] = '\0';
    text[strcspn(text, "\n")] = '\0';
    fclose(stream);
    return true;
}

/* Copies what follows `text` in the first record that has it. Gives 1, 0, or a negative errno. */
static int search(pid_t pid, const char *file, char separator, const char *text, bool at_start,
                  char rest[PATH_BYTES])
{
    FILE *stream = open_file(pid, file);
    if (!stream)
        return -errno;
    char *record = NULL;
    const char *found = NULL;
    size_t capacity = 0;
    while (!found && getdelim(&record, &capacity, separator, stream) > 0) {
        found = strstr(record, text);
        found = at_start && found != record ? NULL : found;
    }
    if (found)
        snprintf(rest, PATH_BYTES, "%s", found + strlen(text));
    int result = found != NULL;
    free(record);
    fclose(stream);
    return result;
}

int procfs_holds(pid_t pid, const char *file, const char *text)
{
    char rest[PATH_BYTES];
    return search(pid, file, '\n', text, false, rest);
}

long procfs_status(pid_t pid, const char *key, int column)
{
    char rest[PATH_BYTES], *at = rest;
    long number = -1;
    bool is_there = search(pid, "status", '\n', key, true, rest) == 1;
    for (int i = 0; is_there && i <= column; i++)
        number = strtol(at, &at, 10);
    return number;
}

bool procfs_variable(pid_t pid, const char *name, char value[PATH_BYTES])
{
    char prefix[64];
    snprintf(prefix, sizeof prefix, "%s=", name);
    value[0] = '\0';
    return search(pid, "environ", '\0', prefix, true, value) == 1 && value[0];
}

uint32_t procfs_find_thread(pid_t pid, const char *name)
{
    char path[PATH_BYTES], found[32];
    uint32_t tid = 0;
    snprintf(path, sizeof path, "/proc/%ld/task", (long)pid);
    DIR *tasks = opendir(path);
    for (const struct dirent *task; tasks && !tid && (task = readdir(tasks));) {
        snprintf(path, sizeof path, "task/%s/comm", task->d_name);
        if (procfs_text(pid, path, found, sizeof found) && strcmp(found, name) == 0)
            tid = (uint32_t)strtoul(task->d_name, NULL, 10);
    }
    if (tasks)
        closedir(tasks);
    return tid;
}

pid_t procfs_find_child(pid_t parent)
{
    DIR *folder = opendir("/proc");
    pid_t child = 0;
    for (const struct dirent *entry; folder && !child && (entry = readdir(folder));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        child = pid && procfs_status(pid, "PPid:", 0) == parent ? pid : 0;
    }
    if (folder)
        closedir(folder);
    return child;
}

void procfs_path(pid_t pid, const char *path, char ours[2 * PATH_BYTES])
{
    snprintf(ours, 2 * (size_t)PATH_BYTES, "/proc/%ld/%s%s", (long)pid,
             path[0] == '/' ? "root" : "cwd/", path);
}
