# ringprof_core is shared with the daemon and the tests; the rest runs in the host only.
add_library(ringprof_core OBJECT
    core/aggregate/call_tree.c core/aggregate/drain.c core/aggregate/drain_fast.c
    core/aggregate/drain_slow.c core/aggregate/estimate.c core/aggregate/sample_tree.c
    core/aggregate/sampled_time.c core/aggregate/serialize.c core/aggregate/span_stats.c
    core/aggregate/thread_exit.c core/format/histogram.c core/format/host_protocol.c
    core/format/parse_value.c core/format/snapshot_write.c core/format/weights.c
    core/report/classic_sums.c core/report/classic_table.c core/shm/cell_string.c
    core/shm/open_calls.c core/shm/ring.c core/shm/segment.c core/shm/slab.c core/shm/span_table.c
    core/shm/thread_slot.c core/slowlog/other_threads.c core/slowlog/recent_calls.c
    core/slowlog/slow_calls.c core/slowlog/top_k.c core/util/atomic_file.c core/util/clock.c
    core/util/glob.c core/util/print.c core/util/sink.c core/util/sort.c core/util/utf8.c
    core/format/elf_headers.c core/sampler/address_space.c core/sampler/code_map.c
    core/sampler/mapped_file.c core/sampler/module_offer.c core/sampler/sample_buffer.c
    core/sampler/sampled_threads.c core/sampler/sampler.c core/sampler/stack_keys.c
    core/unwind/eh_frame.c core/unwind/expression.c core/unwind/frame_rules.c
    core/unwind/module_tables.c core/unwind/table_reader.c core/unwind/unwind.c core/util/proc.c
    core/unwind/call_site.c core/unwind/code_rules.c core/unwind/guess.c
    core/unwind/instruction.c core/unwind/rules_cache.c core/unwind/walk.c
    core/sampler/blocked_call.c core/sampler/live_stack.c core/sampler/lock_wait.c
    core/sampler/look.c core/sampler/look_all.c core/sampler/sample_context.c
    core/sampler/wait_sampler.c core/shm/thread_stack.c core/slowlog/causes.c
    core/sampler/locked_memory.c core/sampler/wait_books.c core/sampler/blocked_time.c
    core/sampler/run_queue.c core/sampler/thread_buffers.c)
add_library(ringprof_runtime OBJECT
    runtime/api/classic.c runtime/api/control.c runtime/api/lifecycle.c runtime/api/span.c
    runtime/api/tag.c runtime/budget/controller.c runtime/budget/name_filter.c
    runtime/budget/policy.c runtime/collector/apply_settings.c runtime/collector/collector.c
    runtime/collector/commands.c runtime/collector/daemon_connection.c runtime/collector/drain_all.c
    runtime/collector/arrival_file.c
    runtime/collector/dump.c runtime/collector/dump_signal.c runtime/instrument/cyg_profile.c
    runtime/instrument/shadow_stack.c
    runtime/instrument/wide_registers.c runtime/instrument/xray.c runtime/process/os.c
    runtime/process/priority.c runtime/process/private_fd.c runtime/process/seccomp.c
    runtime/process/session.c runtime/process/settings.c runtime/record/calibrate.c
    runtime/record/cxx_name.c runtime/record/fiber.c runtime/record/kernel_tick.c
    runtime/record/module_names.c runtime/record/names.c runtime/record/probe_slow.c
    runtime/record/untimed_stack.c runtime/record/writer.c runtime/record/writer_fork.c
    runtime/sampling/buffer_watch.c runtime/sampling/cpu_timer.c runtime/sampling/own_sampler.c
    runtime/sampling/scope_join.c runtime/sampling/thread_ends.c
    runtime/collector/crash_note.c runtime/collector/crash_signal.c runtime/process/signal_stack.c
    runtime/sampling/hangs.c runtime/api/functions.c runtime/instrument/function_rules.c
    runtime/instrument/function_samples.c runtime/instrument/function_switch.c
    runtime/instrument/function_table.c runtime/instrument/gcc_sites.c runtime/process/rules.c
    runtime/api/heap.c runtime/heap/heap_capture.c runtime/heap/heap_profile.c runtime/heap/heap_stack.c
    runtime/process/credentials.c runtime/process/linking.c runtime/process/signals.c
    runtime/interpose/mlockall.c runtime/interpose/namespaces.c runtime/interpose/sigaction.c)
# ThreadSanitizer calls sigaction before it can follow calls, which no_sanitize does not keep it from.
set_source_files_properties(runtime/interpose/sigaction.c runtime/process/signals.c
    PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
# A static program has no way to libc's own definitions of these, unless it has a second name for them.
add_library(ringprof_dynamic OBJECT runtime/interpose/set_ids.c)
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS -static -pthread -fno-sanitize=all)
check_c_source_compiles("#include <threads.h>
    void __pthread_create(void);
    void *volatile both[] = {(void *)thrd_create, (void *)__pthread_create};
    int main(void) { return !both[0]; }" RINGPROF_HAS_STATIC_PTHREAD_CREATE)
unset(CMAKE_REQUIRED_LINK_OPTIONS)
if(RINGPROF_HAS_STATIC_PTHREAD_CREATE)
    target_sources(ringprof_runtime PRIVATE runtime/interpose/pthread_create.c)
    target_compile_definitions(ringprof_runtime PRIVATE HAS_STATIC_PTHREAD_CREATE)
else()
    target_sources(ringprof_dynamic PRIVATE runtime/interpose/pthread_create.c)
endif()
add_library(ringprof-xray STATIC xray/glue.c)
set(glues ringprof-xray)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_library(ringprof-gcc STATIC gcc/glue.c)
    list(APPEND glues ringprof-gcc)
    # Without the mark, a program that links it would lose its own protection.
    target_compile_options(ringprof-gcc PRIVATE -fcf-protection)
    target_sources(ringprof_runtime PRIVATE runtime/instrument/gcc_trampoline.c)
    set_source_files_properties(runtime/instrument/gcc_trampoline.c runtime/instrument/shadow_stack.c
        runtime/instrument/wide_registers.c PROPERTIES COMPILE_OPTIONS -mgeneral-regs-only)
endif()
set_target_properties(${glues} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
foreach(part ringprof_core ringprof_runtime ringprof_dynamic ${glues})
    ringprof_configure(${part})
    set_target_properties(${part} PROPERTIES
        POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden INTERPROCEDURAL_OPTIMIZATION OFF)
    target_compile_options(${part} PRIVATE -fno-lto)
endforeach()

if(RINGPROF_CHECKS)
    target_sources(ringprof_runtime PRIVATE core/aggregate/invariants.c)
    target_compile_definitions(ringprof_runtime PRIVATE RINGPROF_CHECKS)
endif()

# The library's calls of its own public functions need not go through the loader's tables.
target_compile_options(ringprof_runtime PRIVATE -fno-semantic-interposition)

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
    core/aggregate/invariants.c core/aggregate/replay.c core/format/sample_kind.c
    core/format/snapshot_read.c $<TARGET_OBJECTS:ringprof_core>)
ringprof_configure(ringprof_reader)

set(host_objects $<TARGET_OBJECTS:ringprof_core> $<TARGET_OBJECTS:ringprof_runtime>)

# nodelete: a host may unload us while its threads are still inside scopes.
add_library(ringprof SHARED ${host_objects} $<TARGET_OBJECTS:ringprof_dynamic>)
set_target_properties(ringprof PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_options(ringprof PRIVATE
    LINKER:-z,nodelete LINKER:-z,now "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_link_libraries(ringprof PRIVATE -pthread ${CMAKE_DL_LIBS})

# A library of its own, so that libringprof never touches the allocator. It is no use under a sanitizer.
add_library(ringprof-heap SHARED heap/bypasses.c heap/draw.c heap/malloc.c heap/operators.c heap/symbols.c)
ringprof_configure(ringprof-heap)
set_target_properties(ringprof-heap PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 EXPORT_NAME heap
    C_VISIBILITY_PRESET hidden INTERPROCEDURAL_OPTIMIZATION OFF INSTALL_RPATH $ORIGIN
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_compile_options(ringprof-heap PRIVATE -fno-lto -fno-builtin -fexceptions -fno-sanitize=all -fsemantic-interposition)
# symbols.c needs the last.
target_link_options(ringprof-heap PRIVATE LINKER:-z,nodelete LINKER:-z,now LINKER:-z,separate-code)
target_link_libraries(ringprof-heap PUBLIC ringprof PRIVATE ${CMAKE_DL_LIBS})
# The operators need that function from a static libstdc++. A C program is linked without it.
target_link_options(ringprof-heap INTERFACE LINKER:--no-as-needed LINKER:-u,_ZSt17__throw_bad_allocv)
add_library(ringprof::heap ALIAS ringprof-heap)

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
# gcc finds what the specs name through -B.
set(gcc_dir ${CMAKE_INSTALL_LIBDIR}/ringprof)
set(GCC_ONLY -ringprof-gcc-is-for-gcc.With-clang-use-ringprof-xray)
set(flags -B$<INSTALL_PREFIX>/${gcc_dir} -specs=$<INSTALL_PREFIX>/${gcc_dir}/ringprof-gcc.specs)
add_library(ringprof_gcc INTERFACE)
set_target_properties(ringprof_gcc PROPERTIES EXPORT_NAME gcc)
foreach(flag ${flags} ${GCC_ONLY})
    target_compile_options(ringprof_gcc INTERFACE $<INSTALL_INTERFACE:$<$<COMPILE_LANGUAGE:C,CXX>:${flag}>>)
endforeach()
target_link_options(ringprof_gcc INTERFACE "$<INSTALL_INTERFACE:${flags}>" LINKER:-u,ringprof_gcc_entry_)
if(TARGET ringprof-gcc)
    target_link_libraries(ringprof_gcc INTERFACE ringprof-gcc ringprof)
    set_target_properties(ringprof-gcc PROPERTIES EXPORT_NAME gcc_glue)
    install(TARGETS ringprof-gcc EXPORT ringprof)
    install(FILES gcc/ringprof-gcc.s gcc/ringprof-gcc.specs DESTINATION ${gcc_dir})
else()
    install(FILES gcc/elsewhere.specs DESTINATION ${gcc_dir} RENAME ringprof-gcc.specs)
endif()
configure_file(ringprof-gcc.pc.in ringprof-gcc.pc @ONLY)
configure_file(ringprof-heap.pc.in ringprof-heap.pc @ONLY)
configure_file(ringprof-xray.pc.in ringprof-xray.pc @ONLY)
foreach(option -rpath -rpath-link)
    configure_file(ringprof-rpath.pc.in with${option}/ringprof-rpath.pc @ONLY)
endforeach()

install(TARGETS ringprof ringprof_static ringprof_gcc ringprof-heap EXPORT ringprof)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ringprof TYPE INCLUDE)
install(EXPORT ringprof NAMESPACE ringprof:: FILE ringprof-config.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ringprof-config-version.cmake DESTINATION ${package_dir})
install(TARGETS ringprof-xray)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ringprof.pc ${CMAKE_CURRENT_BINARY_DIR}/ringprof-xray.pc
    ${CMAKE_CURRENT_BINARY_DIR}/ringprof-gcc.pc ${CMAKE_CURRENT_BINARY_DIR}/ringprof-heap.pc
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
