# ringprof_core is shared with the daemon and the tests; the rest runs in the host only.
add_library(ringprof_core OBJECT
    core/atomic_file.c core/glob.c core/print.c core/slot.c core/span_stats.c core/weights.c core/chain.c core/clock.c core/drain.c core/estimate.c core/flat.c core/heap.c core/histogram.c
    core/hits.c core/link.c core/longest.c core/meanwhile.c core/open_calls.c core/plain.c
    core/ration.c core/retire.c core/ring.c core/segment.c core/sink.c core/slow.c
    core/snapshot_write.c core/sort.c core/span.c core/stack.c core/table.c core/text.c core/trail.c
    core/tree.c core/value.c core/walk.c core/watch.c)
add_library(ringprof_runtime OBJECT
    runtime/api.c runtime/budget.c runtime/calibrate.c runtime/classic.c runtime/collector.c
    runtime/descriptor.c runtime/dump.c runtime/fiber.c runtime/functions.c runtime/hooks.c
    runtime/life.c runtime/maps.c runtime/marks.c runtime/modules.c runtime/names.c runtime/os.c
    runtime/patches.c runtime/priority.c runtime/probe.c runtime/questions.c runtime/registers.c
    runtime/rules.c runtime/sampler.c runtime/sandbox.c
    runtime/session.c runtime/settings.c runtime/signature.c runtime/spans.c runtime/status.c
    runtime/tap.c runtime/tap_timer.c runtime/threads.c runtime/tick.c runtime/trigger.c
    runtime/turns.c runtime/untimed.c runtime/uplink.c runtime/watchers.c runtime/writer.c runtime/writer_fork.c)
add_library(ringprof-xray STATIC xray/glue.c)
set_target_properties(ringprof-xray PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
foreach(part ringprof_core ringprof_runtime ringprof-xray)
    ringprof_configure(${part})
    set_target_properties(${part} PROPERTIES
        POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden INTERPROCEDURAL_OPTIMIZATION OFF)
    target_compile_options(${part} PRIVATE -fno-lto)
endforeach()

if(RINGPROF_CHECKS)
    target_sources(ringprof_runtime PRIVATE core/invariants.c)
    target_compile_definitions(ringprof_runtime PRIVATE RINGPROF_CHECKS)
endif()

# The library's calls of its own public functions need not go through the loader's tables.
target_compile_options(ringprof_runtime PRIVATE -fno-semantic-interposition)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    set_source_files_properties(runtime/registers.c PROPERTIES COMPILE_OPTIONS -mgeneral-regs-only)
endif()

# Intel's cores from Skylake to Cascade Lake decode a jump slowly if it touches a 32-byte boundary.
include(CheckCCompilerFlag)
foreach(flag -mbranches-within-32B-boundaries -Wa,-mbranches-within-32B-boundaries)
    string(MAKE_C_IDENTIFIER RINGPROF_HAS${flag} has_flag)
    if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
        check_c_compiler_flag(${flag} ${has_flag})
    endif()
    if(${has_flag})
        target_compile_options(ringprof_core PRIVATE ${flag})
        target_compile_options(ringprof_runtime PRIVATE ${flag})
        break()
    endif()
endforeach()

add_library(ringprof_reader STATIC EXCLUDE_FROM_ALL
    core/invariants.c core/replay.c core/sample_kind.c core/snapshot_read.c core/upgrade.c $<TARGET_OBJECTS:ringprof_core>)
ringprof_configure(ringprof_reader)

set(host_objects $<TARGET_OBJECTS:ringprof_core> $<TARGET_OBJECTS:ringprof_runtime>)

# nodelete: a host may unload us while its threads are still inside scopes.
add_library(ringprof SHARED ${host_objects})
set_target_properties(ringprof PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_options(ringprof PRIVATE
    LINKER:-z,nodelete LINKER:-z,now "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_link_libraries(ringprof PRIVATE -pthread ${CMAKE_DL_LIBS})

# One object with its internal names made local, so that none can clash with the host's.
set(merged ${CMAKE_CURRENT_BINARY_DIR}/ringprof.o)
add_custom_command(OUTPUT ${merged}
    COMMAND ${CMAKE_LINKER} -r -o ${merged} ${host_objects}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${merged}
    DEPENDS ringprof_core ringprof_runtime ${host_objects}
    COMMAND_EXPAND_LISTS VERBATIM)
add_library(ringprof_static STATIC ${merged})
set_target_properties(ringprof_static PROPERTIES
    OUTPUT_NAME ringprof EXPORT_NAME static LINKER_LANGUAGE C)
target_link_libraries(ringprof_static INTERFACE -pthread ${CMAKE_DL_LIBS})

foreach(library ringprof ringprof_static)
    target_include_directories(${library} INTERFACE
        $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    set_target_properties(${library} PROPERTIES
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
        ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endforeach()
add_library(ringprof::ringprof ALIAS ringprof)
add_library(ringprof::static ALIAS ringprof_static)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ringprof)
write_basic_package_version_file(ringprof-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH PKGCONFIG_TO_PREFIX ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" PKGCONFIG_TO_PREFIX ${PKGCONFIG_TO_PREFIX})
configure_file(ringprof.pc.in ringprof.pc @ONLY)
configure_file(ringprof-xray.pc.in ringprof-xray.pc @ONLY)
foreach(option -rpath -rpath-link)
    configure_file(ringprof-rpath.pc.in with${option}/ringprof-rpath.pc @ONLY)
endforeach()

install(TARGETS ringprof ringprof_static EXPORT ringprof)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ringprof TYPE INCLUDE)
install(EXPORT ringprof NAMESPACE ringprof:: FILE ringprof-config.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ringprof-config-version.cmake DESTINATION ${package_dir})
install(TARGETS ringprof-xray)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ringprof.pc ${CMAKE_CURRENT_BINARY_DIR}/ringprof-xray.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
# In /usr the loader finds the library by itself. The prefix is known only when it is installed.
install(CODE "
    set(option -rpath)
    if(CMAKE_INSTALL_PREFIX MATCHES \"(^|/_CPack_Packages/.*)/usr/?$\")
        set(option -rpath-link)
    endif()
    get_filename_component(folder \"${CMAKE_INSTALL_LIBDIR}/pkgconfig\" ABSOLUTE
        BASE_DIR \"\${CMAKE_INSTALL_PREFIX}\")
    file(INSTALL \"${CMAKE_CURRENT_BINARY_DIR}/with\${option}/ringprof-rpath.pc\"
        DESTINATION \"\${folder}\")")
