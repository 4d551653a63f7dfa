# tests/bench/run builds loop.c anew for each profiler; here it is built for the compilers' checks.
foreach(program loop steps work)
    add_executable(${program} ${program}.c)
    ringprof_configure(${program})
    target_link_libraries(${program} PRIVATE ringprof::ringprof -pthread)
endforeach()
target_compile_definitions(loop PRIVATE WITH_RINGPROF)

foreach(program pairs ticks)
    add_executable(${program} ${program}.c)
    ringprof_configure(${program})
endforeach()

foreach(program day unwinding)
    add_executable(${program} ${program}.c)
    ringprof_configure(${program})
    target_link_libraries(${program} PRIVATE rig)
endforeach()
