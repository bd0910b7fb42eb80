# Each fuzz_NAME.c is a libFuzzer target. An ordinary build replays corpus/NAME/ through it as a
# test. With NPUCC_FUZZ the target `fuzz` builds them, and the test long/NAME runs one, starting from
# that corpus. CTest runs the tests under long/ only when it is given `-C fuzz`.

set(NPUCC_FUZZ_SECONDS 600 CACHE STRING "How long each fuzzer runs")
add_custom_target(fuzz)

file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${targets})
    get_filename_component(target ${source} NAME_WE)
    string(REPLACE "fuzz_" "" name ${target})
    set(corpus ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
    add_executable(${target} ${source})
    target_link_libraries(${target} PRIVATE npucc_driver)
    if(NOT NPUCC_FUZZ)
        target_sources(${target} PRIVATE replay.c)
        add_test(NAME fuzz/${name} COMMAND ${target} ${corpus})
        continue()
    endif()

    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    set(found ${CMAKE_CURRENT_BINARY_DIR}/${name})
    file(MAKE_DIRECTORY ${found})
    set(flags -max_total_time=${NPUCC_FUZZ_SECONDS} -timeout=20 -artifact_prefix=${found}-)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${name}.dict)
        list(APPEND flags -dict=${CMAKE_CURRENT_SOURCE_DIR}/${name}.dict)
    endif()
    add_test(NAME long/${name} CONFIGURATIONS fuzz COMMAND ${target} ${flags} ${found} ${corpus})
    add_dependencies(fuzz ${target})
endforeach()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
    get_filename_component(folder ${suite} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
