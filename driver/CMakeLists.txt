find_package(OpenMP REQUIRED COMPONENTS C)

file(GLOB library_sources CONFIGURE_DEPENDS *.c)
add_library(npucc_driver STATIC ${library_sources})
target_compile_definitions(npucc_driver PRIVATE NPUCC_VERSION="${PROJECT_VERSION}")
foreach(component frontend passes backend runtime)
    if(TARGET npucc_${component})
        target_link_libraries(npucc_driver PUBLIC npucc_${component})
    endif()
endforeach()

# The program holds its own copy of the library, which starts faster than loading one.
file(GLOB program_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(npucc ${program_sources})
target_link_libraries(npucc PRIVATE npucc_driver OpenMP::OpenMP_C)
