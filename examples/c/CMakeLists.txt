cmake_minimum_required(VERSION 3.16)
project(onnxc_examples LANGUAGES C CXX)

find_package(onnxc 0.1 REQUIRED)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE onnxc::runtime)

add_executable(read_digit read_digit.cpp)
target_compile_features(read_digit PRIVATE cxx_std_17)
target_link_libraries(read_digit PRIVATE onnxc::onnxc)
