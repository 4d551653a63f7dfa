cmake_minimum_required(VERSION 3.16)

file(STRINGS include/ringprof/ringprof.h version REGEX "define RINGPROF_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(ringprof VERSION ${version} LANGUAGES C)

# Inside another project, only the library is built unless more is asked for.
string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" is_top_level)
option(RINGPROF_DAEMON "Build ringprofd and ringprof, which need more than libc" ${is_top_level})
option(RINGPROF_WERROR "Treat warnings as errors" $ENV{RINGPROF_WERROR})
option(RINGPROF_CHECKS "For tests: the collector checks its invariants, and traps if one breaks" OFF)
if(is_top_level)
    option(BUILD_TESTING "Build the tests and examples, if cmocka is installed" ON)
    set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
    if(NOT CMAKE_BUILD_TYPE)
        set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The kind of build" FORCE)
    endif()
endif()

include(GNUInstallDirs)

function(ringprof_warn target)
    target_compile_options(${target} PRIVATE
        -Wall -Wextra -Wconversion -Wshadow $<$<BOOL:${RINGPROF_WERROR}>:-Werror>)
endfunction()

function(ringprof_configure target)
    ringprof_warn(${target})
    set_target_properties(${target} PROPERTIES C_STANDARD 11 C_EXTENSIONS ON)
    # Designated initialisers leave fields at zero on purpose.
    target_compile_options(${target} PRIVATE -Wno-missing-field-initializers)
    target_compile_definitions(${target} PRIVATE _GNU_SOURCE RINGPROF_RELEASE="${PROJECT_VERSION}")
    target_include_directories(${target} PRIVATE
        ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/lib)
endfunction()

add_subdirectory(lib)
if(RINGPROF_DAEMON)
    add_subdirectory(daemon)
endif()
if(is_top_level AND BUILD_TESTING)
    enable_testing()
    add_subdirectory(docs/examples)
    add_subdirectory(tests)
endif()
