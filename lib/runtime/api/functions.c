#include "runtime/api/functions.h"

#include "runtime/api/lifecycle.h"
#include "runtime/collector/collector.h"
#include "runtime/instrument/function_rules.h"
#include "runtime/instrument/function_switch.h"
#include "runtime/instrument/gcc_sites.h"
#include "runtime/instrument/xray.h"
#include "runtime/process/os.h"
#include "runtime/process/seccomp.h"
#include "runtime/process/session.h"
#include "runtime/process/settings.h"

static bool has_taken_setting;

static int try_filters(struct dump dump, const void *unused)
{
    (void)unused;
    dump.segment->header->info.cannot_patch = !seccomp_allows(SECCOMP_PATCH);
    return dump.segment->header->info.cannot_patch ? -EPERM : 0;
}

static int follow_rules(struct dump dump, const void *unused)
{
    (void)unused;
    functions_follow_rules(dump.segment);
    return 0;
}

/* So that a module's functions are on before any of them runs. */
void functions_apply_rules(bool is_setting_new)
{
    function_tables_lock();
    if (!has_taken_setting || is_setting_new)
        function_rules_add_list(settings.functions);
    has_taken_setting = true;
    bool has_rules = function_rules_exist();
    function_tables_unlock();
    if (!has_rules || !collector_is_started() || !session_is_running(session_get()) ||
        collector_run(try_filters, NULL) != 0 || !functions_exist())
        return;
    function_tables_lock();
    EACH_TABLE (table) {
        if (table->state == TABLE_NEW || (is_setting_new && table->state == TABLE_IN_USE)) {
            function_rules_match(table);
            table->state = TABLE_IN_USE;
        }
    }
    function_tables_unlock();
    collector_run(follow_rules, NULL);
}

void ringprof_xray_offer_(const struct xray *xray)
{
    struct lifecycle_guard guard = lifecycle_lock();
    function_tables_lock();
    xray_offer(xray);
    function_tables_unlock();
    functions_apply_rules(false);
    lifecycle_unlock(guard);
}

void ringprof_gcc_offer_(struct gcc_module *module)
{
    struct placed_module place = {.path = ""};
    /* A static program has no loader to ask. */
    bool is_placed =
        module_place(&place, (uintptr_t)module) || module_read(&place.own, os_executable_header());
    struct lifecycle_guard guard = lifecycle_lock();
    function_tables_lock();
    if (is_placed)
        gcc_sites_offer(module, &place);
    function_tables_unlock();
    functions_apply_rules(false);
    lifecycle_unlock(guard);
}

/* The executable stays to the end. */
void ringprof_gcc_withdraw_(struct gcc_module *module)
{
    if (module->header == os_executable_header() || !lifecycle_is_in_own_process())
        return;
    function_tables_lock();
    gcc_sites_withdraw(module);
    function_tables_unlock();
}
