file(GLOB sources CONFIGURE_DEPENDS "bytecode/*.c" "host/*.c")
add_library(npucc_backend STATIC ${sources})
target_link_libraries(npucc_backend PUBLIC npucc_ir ${CMAKE_DL_LIBS} m)
