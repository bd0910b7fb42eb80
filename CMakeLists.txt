cmake_minimum_required(VERSION 3.25)
project(npucc VERSION 0.1.0 LANGUAGES C DESCRIPTION "A tile compiler and simulator for Ascend NPUs")

include(GNUInstallDirs)
include(cmake/Settings.cmake)

foreach(component support ir frontend passes backend runtime driver)
    add_subdirectory(${component})
endforeach()

option(BUILD_TESTING "Build the tests" ON)
if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
endif()
