# A short run with fixed seeds is a test; the target `fuzz-differential` is a long one.

set(NPUCC_FUZZ_PROGRAMS 20000 CACHE STRING "How many programs the differential fuzzer tries")

set(environment NPUCC_LIBRARY=$<TARGET_FILE:npucc_shared>)
set(fuzzer ${CMAKE_COMMAND} -E env ${environment} ${NPUCC_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR})

# Python cannot load a library that was built with sanitizers.
if(NPUCC_SANITIZE)
    return()
endif()

file(GLOB regressions CONFIGURE_DEPENDS ../regressions/*.tile)
add_test(NAME fuzz/regressions COMMAND ${fuzzer} ${regressions})
add_test(NAME fuzz/differential COMMAND ${fuzzer} --count 100 --host-every 20 --c-every 50
         --ascendc-every 0)
set_tests_properties(fuzz/differential PROPERTIES COST 100)
add_custom_target(fuzz-differential COMMAND ${fuzzer} --count ${NPUCC_FUZZ_PROGRAMS} USES_TERMINAL)
add_custom_target(fuzz-ascendc COMMAND npucc test --via=ascendc -q examples tests/hard-cases
                  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} USES_TERMINAL)
add_dependencies(fuzz-differential npucc npucc_shared)
