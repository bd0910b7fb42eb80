add_custom_target(silicon
    COMMAND ${NPUCC_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py ${PROJECT_BINARY_DIR}
    DEPENDS npucc
    USES_TERMINAL)
