# tests/kernel/run builds these anew for its guest; here they are built for the compilers' checks.
add_library(kernel_programs OBJECT crowd.c locked.c perf_buffers.c)
ringprof_configure(kernel_programs)
