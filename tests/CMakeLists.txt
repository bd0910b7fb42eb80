# Three kinds of test, each found by glob: unit/test_*.c, lit/AREA/ and python/test_*.py.

# The first python3 on PATH need not be the one that has the distribution's packages.
function(has_test_modules result candidate)
    execute_process(COMMAND ${candidate} -c "import numpy, pytest"
                    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
    if(failed)
        set(${result} FALSE PARENT_SCOPE)
    endif()
endfunction()
find_program(NPUCC_PYTHON python3 HINTS /usr/bin VALIDATOR has_test_modules)

file(GLOB llvm_prefixes /usr/lib/llvm-*)
list(SORT llvm_prefixes COMPARE NATURAL ORDER DESCENDING)
find_program(NPUCC_FILECHECK FileCheck HINTS ${llvm_prefixes} PATH_SUFFIXES bin libexec/llvm)
find_program(NPUCC_LIT NAMES lit.py lit HINTS ${llvm_prefixes} PATH_SUFFIXES build/utils/lit)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA QUIET IMPORTED_TARGET GLOBAL cmocka)

# The program builds without the test tools; only testing fails.
if(NOT NPUCC_PYTHON OR NOT NPUCC_FILECHECK OR NOT NPUCC_LIT OR NOT CMOCKA_FOUND)
    set(advice "The tests need libcmocka-dev, llvm-19-tools, python3-numpy and python3-pytest.")
    message(STATUS "${advice}")
    add_test(NAME packages COMMAND ${CMAKE_COMMAND} -E echo "${advice}")
    set_tests_properties(packages PROPERTIES WILL_FAIL ON)
    return()
endif()

file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${unit_tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE npucc_driver PkgConfig::CMOCKA)
    target_compile_definitions(${name} PRIVATE SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
    string(REPLACE "test_" "unit/" test ${name})
    add_test(NAME ${test} COMMAND ${name})
endforeach()

get_filename_component(llvm_tools ${NPUCC_FILECHECK} REALPATH)
get_filename_component(llvm_tools ${llvm_tools} DIRECTORY)
configure_file(lit/lit.site.cfg.py.in lit/lit.site.cfg.py @ONLY)
file(GLOB lit_areas CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} lit/*)
foreach(area ${lit_areas})
    if(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${area} AND NOT area MATCHES "/(tools|__pycache__)$")
        add_test(NAME ${area}
                 COMMAND ${NPUCC_PYTHON} ${NPUCC_LIT} -sv -j1 ${CMAKE_CURRENT_BINARY_DIR}/${area})
    endif()
endforeach()

file(GLOB python_tests CONFIGURE_DEPENDS python/test_*.py)
foreach(source ${python_tests})
    get_filename_component(name ${source} NAME_WE)
    string(REPLACE "test_" "python/" test ${name})
    add_test(NAME ${test} COMMAND ${NPUCC_PYTHON} -m pytest -q -p no:cacheprovider ${source})
    set_property(TEST ${test} PROPERTY ENVIRONMENT
        NPUCC_BUILD_DIR=${PROJECT_BINARY_DIR} NPUCC_SANITIZE=${NPUCC_SANITIZE})
endforeach()

foreach(suite examples tests/hard-cases)
    get_filename_component(name ${suite} NAME)
    add_test(NAME kernels/${name} COMMAND npucc test ${PROJECT_SOURCE_DIR}/${suite})
endforeach()

# Tests run side by side, so an idle thread that spins takes its core from another test.
get_directory_property(tests TESTS)
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1)

# These keep every core busy. They go first, since later all cores are seldom free at once.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set_tests_properties(python/npu_speed_workload kernels/examples kernels/hard-cases
                     PROPERTIES PROCESSORS ${cores} COST 1000)
# The long ones come next, so that none is left to run alone at the end.
set_tests_properties(python/npu_speed python/op_table python/docs python/host python/goldens
                     python/aarch64 PROPERTIES COST 100)

foreach(suite fuzz silicon)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${suite}/CMakeLists.txt)
        add_subdirectory(${suite})
    endif()
endforeach()
