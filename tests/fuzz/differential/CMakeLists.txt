# A short run with fixed seeds is a test; those under long/ are for `make fuzz`.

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

add_test(NAME long/ascendc CONFIGURATIONS fuzz WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
         COMMAND npucc test --via=ascendc -q examples tests/hard-cases)

# In batches, which can run side by side.
set(batch 500)
math(EXPR last "${NPUCC_FUZZ_PROGRAMS} - 1")
foreach(seed RANGE 0 ${last} ${batch})
    math(EXPR count "${NPUCC_FUZZ_PROGRAMS} - ${seed}")
    if(count GREATER batch)
        set(count ${batch})
    endif()
    add_test(NAME long/differential-${seed} CONFIGURATIONS fuzz
             COMMAND ${fuzzer} --seed ${seed} --count ${count})
endforeach()
