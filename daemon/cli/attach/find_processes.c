#include "cli/attach/find_processes.h"

#include "core/util/proc.h"
#include "request/request.h"
#include "util/procfs.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#define TASK_IS_KERNEL_THREAD 0x200000

/* Its line is PID (NAME) STATE PARENT, four more numbers, and its flags. */
static bool read_process(pid_t pid, struct running_process *process)
{
    char line[512];
    if (!proc_read_text(proc_path(pid, "stat").text, line, sizeof line))
        return false;
    char *start = strchr(line, '('), *at = strrchr(line, ')');
    if (!start || !at || strlen(at) < 4)
        return false;
    *process = (struct running_process){pid};
    snprintf(process->short_name, sizeof process->short_name, "%.*s", (int)(at - start - 1),
             start + 1);
    process->parent = (pid_t)strtol(at + 3, &at, 10);
    for (int i = 0; i < 5; i++)
        process->is_kernel_thread = strtol(at, &at, 10) & TASK_IS_KERNEL_THREAD;
    return true;
}

struct process_list find_all_processes(void)
{
    struct process_list list = {0};
    struct running_process process;
    DIR *folder = opendir("/proc");
    pid_t own = getpid();
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid != own && read_process(pid, &process) &&
            !array_push(&list.found, process))
            break;
    }
    if (folder)
        closedir(folder);
    return list;
}

/* The kernel keeps the first 15 bytes of a name. A server may have rewritten its arguments, as in
 * "nginx: worker process", and may have renamed its first thread. */
static void read_program_name(pid_t pid, char name[LABEL_BYTES])
{
    char line[PATH_BYTES] = "";
    procfs_text(pid, "cmdline", line, sizeof line);
    line[strcspn(line, ": ")] = '\0';
    snprintf(name, LABEL_BYTES, "%.*s", LABEL_BYTES - 1, basename(line));
}

bool find_name(pid_t pid, char name[LABEL_BYTES])
{
    struct running_process process;
    const char *given = getenv("RINGPROF_NAME");
    char found[LABEL_BYTES];
    read_program_name(pid, found);
    if (!found[0] && read_process(pid, &process))
        snprintf(found, sizeof found, "%s", process.short_name);
    if ((given && given[0]) || !found[0] || strcmp(found, name) == 0)
        return false;
    memcpy(name, found, sizeof found);
    return true;
}

static bool has_name(const struct running_process *process, const char *wanted,
                     int (*compare)(const char *, const char *))
{
    char name[LABEL_BYTES];
    if (process->is_kernel_thread)
        return false;
    if (compare(process->short_name, wanted) == 0)
        return true;
    read_program_name(process->pid, name);
    return compare(name, wanted) == 0;
}

static bool find_pid(const char *target, struct process_list *list, char name[LABEL_BYTES],
                     struct failure *failure)
{
    struct running_process process;
    unsigned long long number = strtoull(target, NULL, 10);
    long pid = number && number <= INT32_MAX ? procfs_status((pid_t)number, "Tgid:", 0) : -1;
    if (pid <= 0 || !read_process((pid_t)pid, &process))
        return fail(failure, "no_such_target",
                    "no process has pid %.100s. It has ended, or is hidden from you or in another "
                    "container. Give the pid that `ps` shows here, or the program's name.",
                    target);
    if (process.is_kernel_thread)
        return fail(failure, "bad_request",
                    "pid %ld is a thread of the kernel, and has no program to sample.", pid);
    read_program_name(process.pid, name);
    if (!name[0])
        snprintf(name, LABEL_BYTES, "%s", process.short_name);
    return array_push(&list->found, process) || fail_to_answer(failure, -ENOMEM);
}

bool find_target(const char *target, struct process_list *list, char name[LABEL_BYTES],
                 struct failure *failure)
{
    *list = (struct process_list){0};
    if (request_target_kind(target) == TARGET_PID)
        return find_pid(target, list, name, failure);
    const char *wanted = basename(request_target_name(target));
    uint32_t count = 0;
    *list = find_all_processes();
    for (int is_loose = 0; is_loose < 2 && !count && wanted[0]; is_loose++) {
        for (uint32_t i = 0; i < list->found.count; i++) {
            if (has_name(&list->found.at[i], wanted, is_loose ? strcasecmp : strcmp))
                list->found.at[count++] = list->found.at[i];
        }
    }
    list->found.count = count;
    snprintf(name, LABEL_BYTES, "%s", wanted);
    if (count && !has_name(list->found.at, wanted, strcmp))
        read_program_name(list->found.at->pid, name);
    return count ||
           fail(
               failure, "no_such_target",
               "no running process is named \"%.100s\". Give a name as `ps -e` shows it, or a pid.",
               target);
}
