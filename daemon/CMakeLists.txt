find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
    pkg_check_modules(LIBUV IMPORTED_TARGET GLOBAL libuv)
    pkg_check_modules(CJSON IMPORTED_TARGET GLOBAL libcjson>=1.7.13)
    pkg_check_modules(LIBELF IMPORTED_TARGET GLOBAL libelf)
    pkg_check_modules(SECCOMP IMPORTED_TARGET GLOBAL libseccomp)
endif()
if(NOT LIBUV_FOUND OR NOT CJSON_FOUND OR NOT LIBELF_FOUND OR NOT SECCOMP_FOUND)
    message(FATAL_ERROR "ringprofd and ringprof need pkg-config, libuv, cJSON, libelf and libseccomp "
        "(on Debian: pkg-config libuv1-dev libcjson-dev libelf-dev libseccomp-dev). "
        "-DRINGPROF_DAEMON=OFF builds the library alone.")
endif()

add_library(ringprof_views STATIC
    analysis/changes.c analysis/function_sums.c analysis/significance.c
    export/chrome_trace.c export/folded.c export/formats.c export/html.c export/page_data.c
    export/page_file.c export/page_tables.c export/prometheus.c
    export/prometheus_state.c export/speedscope.c export/trace_nesting.c profile/call_paths.c
    profile/estimates.c profile/books.c profile/frame_roles.c
    profile/idle_waits.c profile/finish.c profile/function_callers.c profile/function_times.c profile/function_tree.c
    profile/flame_tree.c profile/growth.c profile/load.c profile/load_names.c profile/load_samples.c
    profile/merge.c
    profile/name_table.c profile/profile.c profile/sample_tree.c profile/save.c profile/self_time.c
    profile/heap_books.c profile/source_lines.c profile/slow_calls.c profile/stacks.c
    profile/stats.c profile/validate.c profile/wait_names.c profile/wait_stacks.c query/option.c
    query/parse.c query/table.c request/baseline.c request/request.c symbolize/child.c symbolize/confine.c
    symbolize/module_cache.c symbolize/symbolize.c symbolize/symbolizer.c
    symbolize/function_start.c symbolize/perf_map.c util/id_map.c
    profile/namesakes.c symbolize/symbol_name.c util/function_name.c views/name_notes.c
    profile/tag.c util/search.c
    symbolize/symtab.c text/columns.c text/grid.c text/gaps.c text/heading.c text/time_text.c text/units.c
    util/array.c util/blob.c util/elf_inspect.c util/failure.c util/fair_queue.c util/hash_index.c
    util/json_writer.c util/log.c util/procfs.c views/diff.c views/health.c views/heap_notes.c views/hits.c views/now.c
    views/now_stacks.c views/now_threads.c views/sample_side.c views/stack_groups.c views/stack_parts.c
    views/ps.c views/recent.c views/report.c views/slow.c views/slow_analysis.c views/tree.c
    views/warnings.c ingest/exit_status.c ingest/ingest.c web/embed.c)
file(GLOB web_files CONFIGURE_DEPENDS web/*.html web/*.css web/*.js web/tabs/*.js)
set_source_files_properties(web/embed.c PROPERTIES OBJECT_DEPENDS "${web_files}"
    COMPILE_DEFINITIONS WEB_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/web" COMPILE_OPTIONS -fno-lto)
target_include_directories(ringprof_views PUBLIC .)
target_link_libraries(ringprof_views PUBLIC ringprof_reader m PkgConfig::LIBELF PkgConfig::SECCOMP)

pkg_check_modules(LIBDW IMPORTED_TARGET GLOBAL libdw)
find_library(LIBIBERTY iberty)
find_path(LIBIBERTY_INCLUDE demangle.h PATH_SUFFIXES libiberty)
if(LIBDW_FOUND AND LIBIBERTY AND LIBIBERTY_INCLUDE)
    target_include_directories(ringprof_views SYSTEM PRIVATE ${LIBIBERTY_INCLUDE})
    target_compile_definitions(ringprof_views PRIVATE HAVE_DECL_BASENAME=1)
    target_sources(ringprof_views PRIVATE
    symbolize/debug_info.c symbolize/dwarf_lines.c symbolize/go_table.c symbolize/plt.c)
    target_link_libraries(ringprof_views PUBLIC PkgConfig::LIBDW ${LIBIBERTY})
else()
    target_sources(ringprof_views PRIVATE symbolize/debug_info_stub.c)
    message(STATUS "Functions will have no names without libdw-dev and libiberty-dev")
endif()

pkg_check_modules(GZIP IMPORTED_TARGET GLOBAL zlib)
if(GZIP_FOUND)
    target_sources(ringprof_views PRIVATE util/gzip.c)
    target_link_libraries(ringprof_views PUBLIC PkgConfig::GZIP)
endif()

pkg_check_modules(PPROF IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(PROTOC_C protoc-c)
if(PPROF_FOUND AND GZIP_FOUND AND PROTOC_C)
    add_custom_command(OUTPUT pprof.pb-c.c pprof.pb-c.h DEPENDS export/pprof.proto
        COMMAND ${PROTOC_C} --c_out=. -I${CMAKE_CURRENT_SOURCE_DIR}/export pprof.proto VERBATIM)
    target_sources(ringprof_views PRIVATE export/pprof.c pprof.pb-c.c)
    target_include_directories(ringprof_views SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
    target_compile_definitions(ringprof_views PRIVATE HAVE_PPROF)
    target_link_libraries(ringprof_views PUBLIC PkgConfig::PPROF)
else()
    message(STATUS "No pprof without libprotobuf-c-dev, protobuf-c-compiler and zlib1g-dev")
endif()

add_library(ringprof_server STATIC
    server/options.c server/history/append.c server/history/clock_steps.c server/history/name_sums.c
    server/history/arrivals.c server/history/ledger.c server/hosts/retry_crashes.c
    server/history/range_query.c server/history/retention.c server/history/store.c
    server/history/timeseries.c server/hosts/connection.c server/hosts/control.c
    server/hosts/dump_all.c server/hosts/exited_list.c
    server/hosts/fetch.c server/hosts/function_match.c server/hosts/history_recorder.c
    server/hosts/host.c server/hosts/missing.c server/hosts/postmortem.c
    server/hosts/restore_crashes.c server/hosts/ingest_names.c server/hosts/module_store.c server/hosts/targets.c
    server/hosts/worker_task.c server/http/listen.c server/http/routes.c server/http/token.c
    server/net/listener.c server/net/peer.c server/net/runtime_dir.c server/query/execute.c
    server/query/fanout.c server/query/json_request.c server/query/scheduler.c server/query/socket.c
    server/history/last_seen.c server/query/input.c server/query/shown_snapshots.c
    server/store/metrics_file.c server/store/snapshot_dir.c)
target_link_libraries(ringprof_server PUBLIC ringprof_views PkgConfig::LIBUV PkgConfig::CJSON -pthread)
pkg_check_modules(MICROHTTPD IMPORTED_TARGET GLOBAL libmicrohttpd>=0.9.71)
if(MICROHTTPD_FOUND AND GZIP_FOUND)
    target_sources(ringprof_server PRIVATE
    server/http/auth.c server/http/response.c server/http/server.c)
    target_link_libraries(ringprof_server PUBLIC PkgConfig::MICROHTTPD)
else()
    target_sources(ringprof_server PRIVATE server/http/stub.c)
    message(STATUS "No HTTP without libmicrohttpd-dev and zlib1g-dev")
endif()

add_executable(ringprofd server/main.c)
target_link_libraries(ringprofd PRIVATE ringprof_server)

add_executable(ringprof_cli
    cli/main.c cli/cmd/control.c cli/cmd/dump_export.c cli/cmd/view.c cli/common/arguments.c
    cli/common/daemon_client.c cli/common/help.c cli/common/load_targets.c cli/doctor/doctor.c
    cli/doctor/findings.c cli/doctor/not_attached.c cli/run/run.c cli/run/spawn.c
    cli/common/final_report.c cli/common/name_lookup.c cli/attach/attach.c
    cli/attach/attached_process.c cli/attach/daemon_link.c cli/attach/find_processes.c
    cli/attach/now.c cli/attach/refusal.c cli/attach/results.c cli/attach/followed.c
    cli/attach/host_segment.c cli/attach/libc_roots.c cli/attach/module_file.c
    cli/run/launch.c cli/run/leavings.c
    cli/attach/family_books.c cli/run/relay.c cli/run/segments.c cli/run/witness.c)
pkg_check_modules(NCURSES IMPORTED_TARGET GLOBAL ncursesw)
if(NCURSES_FOUND)
    target_sources(ringprof_cli PRIVATE
    cli/top/model.c cli/top/picker.c cli/top/terminal.c cli/top/top.c)
    target_link_libraries(ringprof_cli PRIVATE PkgConfig::NCURSES)
else()
    target_sources(ringprof_cli PRIVATE cli/top/stub.c)
    message(STATUS "No `ringprof top` without libncurses-dev")
endif()
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(ringprof_cli PRIVATE RINGPROF_BIN_TO_LIB="${bin_to_lib}")
set_target_properties(ringprof_cli PROPERTIES OUTPUT_NAME ringprof)
target_link_libraries(ringprof_cli PRIVATE ringprof_views PkgConfig::CJSON)

foreach(target ringprof_views ringprof_server ringprofd ringprof_cli)
    ringprof_configure(${target})
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endforeach()
install(TARGETS ringprofd ringprof_cli)
add_subdirectory(package)
