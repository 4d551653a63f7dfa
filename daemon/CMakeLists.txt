find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
    pkg_check_modules(LIBUV IMPORTED_TARGET GLOBAL libuv)
    pkg_check_modules(CJSON IMPORTED_TARGET GLOBAL libcjson>=1.7.13)
endif()
if(NOT LIBUV_FOUND OR NOT CJSON_FOUND)
    message(FATAL_ERROR "ringprofd and ringprof need pkg-config, libuv and cJSON (on Debian: "
        "pkg-config libuv1-dev libcjson-dev). -DRINGPROF_DAEMON=OFF builds the library alone.")
endif()

add_library(ringprof_views STATIC
    profile/array.c profile/blob.c profile/combine.c profile/estimates.c profile/finish.c profile/load.c
    profile/lookup.c profile/noise.c profile/paths.c profile/profile.c profile/samples.c
    profile/save.c profile/scopes.c profile/sequence.c profile/settle.c profile/slows.c
    profile/stacks.c profile/stats.c
    profile/symbols.c profile/symtab.c
    views/baseline.c views/option.c views/query.c views/diff.c views/export.c views/failure.c views/figures.c views/folded.c views/speedscope.c views/grid.c
    views/heading.c views/health.c views/hits.c views/json.c views/live.c views/metrics.c
    views/now.c views/page.c views/prometheus.c views/ps.c views/queries.c views/recent.c views/report.c
    views/request.c views/slices.c views/slow.c views/timeline.c views/trace.c views/tree.c
    views/units.c views/when.c
    web/files.c)
file(GLOB web_files CONFIGURE_DEPENDS web/*.html web/*.css web/*.js)
set_source_files_properties(web/files.c PROPERTIES OBJECT_DEPENDS "${web_files}"
    COMPILE_DEFINITIONS WEB_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/web" COMPILE_OPTIONS -fno-lto)
target_include_directories(ringprof_views PUBLIC .)
target_link_libraries(ringprof_views PUBLIC ringprof_reader m)

pkg_check_modules(LIBDW IMPORTED_TARGET GLOBAL libdw)
find_library(LIBIBERTY iberty)
find_path(LIBIBERTY_INCLUDE demangle.h PATH_SUFFIXES libiberty)
if(LIBDW_FOUND AND LIBIBERTY AND LIBIBERTY_INCLUDE)
    target_include_directories(ringprof_views SYSTEM PRIVATE ${LIBIBERTY_INCLUDE})
    target_compile_definitions(ringprof_views PRIVATE HAVE_LIBDW HAVE_DECL_BASENAME=1)
    target_link_libraries(ringprof_views PUBLIC PkgConfig::LIBDW ${LIBIBERTY})
else()
    message(STATUS "Functions will have no names without libdw-dev and libiberty-dev")
endif()

pkg_check_modules(GZIP IMPORTED_TARGET GLOBAL zlib)
if(GZIP_FOUND)
    target_sources(ringprof_views PRIVATE views/gzip.c)
    target_link_libraries(ringprof_views PUBLIC PkgConfig::GZIP)
endif()

pkg_check_modules(PPROF IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(PROTOC_C protoc-c)
if(PPROF_FOUND AND GZIP_FOUND AND PROTOC_C)
    add_custom_command(OUTPUT pprof.pb-c.c pprof.pb-c.h DEPENDS views/pprof.proto
        COMMAND ${PROTOC_C} --c_out=. -I${CMAKE_CURRENT_SOURCE_DIR}/views pprof.proto VERBATIM)
    target_sources(ringprof_views PRIVATE views/pprof.c pprof.pb-c.c)
    target_include_directories(ringprof_views SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
    target_compile_definitions(ringprof_views PRIVATE HAVE_PPROF)
    target_link_libraries(ringprof_views PUBLIC PkgConfig::PPROF)
else()
    message(STATUS "No pprof without libprotobuf-c-dev, protobuf-c-compiler and zlib1g-dev")
endif()

add_library(ringprof_server STATIC
    server/absent.c server/archive.c server/capture.c server/choice.c server/client.c
    server/connection.c server/control.c server/crashes.c server/ended.c server/ending.c server/eviction.c server/fate.c
    server/folder.c server/gate.c server/gather.c server/host.c server/listener.c server/log.c
    server/naming.c server/options.c server/parse.c server/peer.c server/port.c server/query.c
    server/reading.c server/recall.c server/recorder.c server/reply.c server/roundup.c
    server/routes.c server/scrape.c server/shelf.c server/sums.c server/targets.c server/task.c
    server/token.c server/trend.c server/upkeep.c server/wall.c)
target_link_libraries(ringprof_server PUBLIC ringprof_views PkgConfig::LIBUV PkgConfig::CJSON -pthread)
pkg_check_modules(MICROHTTPD IMPORTED_TARGET GLOBAL libmicrohttpd>=0.9.71)
if(MICROHTTPD_FOUND AND GZIP_FOUND)
    target_sources(ringprof_server PRIVATE server/auth.c server/http.c server/responses.c)
    target_link_libraries(ringprof_server PUBLIC PkgConfig::MICROHTTPD)
else()
    target_sources(ringprof_server PRIVATE server/no_http.c)
    message(STATUS "No HTTP without libmicrohttpd-dev and zlib1g-dev")
endif()

add_executable(ringprofd server/main.c)
target_link_libraries(ringprofd PRIVATE ringprof_server)

add_executable(ringprof_cli
    cli/absence.c cli/arguments.c cli/control.c cli/view.c cli/doctor.c cli/files.c cli/findings.c cli/help.c
    cli/launch.c cli/main.c cli/procfs.c cli/program.c cli/remote.c cli/run.c cli/sources.c)
pkg_check_modules(NCURSES IMPORTED_TARGET GLOBAL ncursesw)
if(NCURSES_FOUND)
    target_sources(ringprof_cli PRIVATE cli/chooser.c cli/terminal.c cli/top.c)
    target_link_libraries(ringprof_cli PRIVATE PkgConfig::NCURSES)
else()
    target_sources(ringprof_cli PRIVATE cli/no_top.c)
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
