# cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 4.4)
project(record_listener C)

find_package(txflow 0.1 REQUIRED)
add_executable(record_listener record_listener.c)
target_link_libraries(record_listener PRIVATE txflow::txflow) # Or txflow::static.
