# cmake -B build -DCMAKE_PREFIX_PATH=<where npucc is installed> && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(saxpy C)

find_package(npucc REQUIRED)

# The kernel as native code inside the program, which needs nothing of npucc to run.
add_executable(native native.c)
npucc_add_kernel(native saxpy.tile)

# The compiler and the simulator inside the program.
add_executable(simulate simulate.c)
target_link_libraries(simulate PRIVATE npucc::npucc)
