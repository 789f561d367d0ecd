cmake_minimum_required(VERSION 3.16)
project(axpy C)

find_package(hsa-runtime64 1.11 REQUIRED)

add_executable(axpy axpy.c)
target_link_libraries(axpy PRIVATE hsa-runtime64::hsa-runtime64)
