# The tests of the GPU's generators, for the wheel that `make gpu-kit` packs. They link libonnxc.so,
# so that the kit has one copy of LLVM.
find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS tests/unit/codegen/gpu/*.cpp tests/harness/*.cpp)
add_executable(gpu_tests ${sources} $<TARGET_OBJECTS:onnxc_fmt_inside>)
target_include_directories(gpu_tests PRIVATE tests)
target_link_libraries(gpu_tests PRIVATE onnxc_client GTest::gtest_main)
set_target_properties(gpu_tests PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS gpu_tests DESTINATION bin)
