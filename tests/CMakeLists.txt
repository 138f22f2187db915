find_package(GTest REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

# Makes the program NAME_tests from the sources in unit/.../NAME, linked with the given folders.
function(onnxc_tests path)
  cmake_path(GET path FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/unit/${path}/*.cpp)
  onnxc_libraries_of(ARGN ${ARGN})
  add_executable(${name}_tests ${sources})
  target_include_directories(${name}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${name}_tests PRIVATE ONNXC_TEST_DATA="tests/data")
  target_compile_options(${name}_tests PRIVATE -O0)  # Tests build in half the time.
  target_link_libraries(${name}_tests PRIVATE ${ARGN} GTest::gtest_main ${RAPIDCHECK_LIBRARY})
  foreach(shard IN ITEMS 0 1)  # So that the longest program does not run alone at the end.
    add_test(NAME ${name}.${shard} COMMAND ${name}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name}.${shard} PROPERTIES
      ENVIRONMENT "RC_PARAMS=seed=1;GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard}")
  endforeach()
endfunction()

add_subdirectory(gpu/double)

# Lets NAME_tests find the driver's double where they open the driver.
function(onnxc_use_cuda_double name)
  add_dependencies(${name}_tests cuda_double)
  set_property(TEST ${name}.0 ${name}.1 APPEND PROPERTY ENVIRONMENT_MODIFICATION
    LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cuda_double>)
endfunction()

add_library(onnxc_harness STATIC harness/compiled_graph.cpp harness/elementwise_cases.cpp
            harness/generator_cases.cpp)
target_include_directories(onnxc_harness PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(onnxc_harness PUBLIC onnxc_api_compile GTest::gtest)

onnxc_tests(base/support base/support)
onnxc_tests(base/tensor base/tensor)
onnxc_tests(base/target base/target)
onnxc_tests(runtime/format runtime/format)
onnxc_tests(runtime/exec runtime/exec)
onnxc_tests(runtime/cuda harness)
target_link_libraries(cuda_tests PRIVATE cuda_double)
onnxc_use_cuda_double(cuda)
onnxc_tests(ir ir)
onnxc_tests(ir/library ir/library)
onnxc_tests(ir/evaluator ir/evaluator)
onnxc_tests(frontend/onnx frontend/onnx)
onnxc_tests(frontend/importer frontend)
onnxc_tests(frontend/deferred frontend/deferred)
onnxc_tests(opt/passes opt)
onnxc_tests(opt/memory opt)
onnxc_tests(opt/fusion codegen/cpu)
onnxc_tests(codegen/loop codegen/loop)
onnxc_tests(codegen/cpu/generators harness)
onnxc_tests(codegen/cpu/lower harness)
onnxc_tests(codegen/gpu harness)
onnxc_use_cuda_double(gpu)
set_property(TEST gpu.1 APPEND PROPERTY ENVIRONMENT CUDA_DOUBLE_ORDER=reverse)  # Shows races.
set_property(TEST gpu.0 gpu.1 APPEND PROPERTY ENVIRONMENT ONNXC_GUARD_PAGES=1)
onnxc_tests(gpu/double)
target_link_libraries(double_tests PRIVATE cuda_double fmt::fmt)
onnxc_tests(codegen/llvm api/compile)
onnxc_tests(api/session library)
onnxc_tests(api/compile harness)
onnxc_tests(tools/debug tools/debug)
set_source_files_properties(unit/codegen/cpu/generators/accuracy_test.cpp
  unit/codegen/cpu/generators/amx_emulator.cpp PROPERTIES COMPILE_OPTIONS -O2)

add_executable(onnxc_planted unit/tools/debug/planted/main.cpp)
target_include_directories(onnxc_planted PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(onnxc_planted PRIVATE onnxc_tools_cli)

# Calls NEON kernels, under QEMU unless this machine is an Arm. It needs no C library for Arm.
find_program(CROSS_COMPILER NAMES clang-22 clang REQUIRED)
set(neon_driver ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/neon_driver)
add_custom_command(
  OUTPUT ${neon_driver}
  COMMAND ${CROSS_COMPILER} --target=aarch64-linux-gnu -O1 -ffreestanding -nostdlib -static
          -fuse-ld=lld -o ${neon_driver} ${CMAKE_CURRENT_SOURCE_DIR}/unit/codegen/cpu/generators/neon/driver.c
  DEPENDS unit/codegen/cpu/generators/neon/driver.c
  VERBATIM)
target_sources(generators_tests PRIVATE ${neon_driver})
target_compile_definitions(generators_tests PRIVATE ONNXC_NEON_DRIVER="${neon_driver}")

# Has LLVM's scalar lowering of AMX.
find_program(LLC NAMES llc-22 llc HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
set_source_files_properties(unit/codegen/cpu/generators/amx_scalar_lowering.cpp PROPERTIES
  COMPILE_DEFINITIONS ONNXC_LLC="${LLC}")

add_library(onnxc_backend_plain MODULE ../examples/backend/plain.c)
target_include_directories(onnxc_backend_plain PRIVATE ../include)
set_target_properties(onnxc_backend_plain PROPERTIES LIBRARY_OUTPUT_DIRECTORY backends)
foreach(tests IN ITEMS compile_tests fusion_tests)
  add_dependencies(${tests} onnxc_backend_plain)
  target_compile_definitions(${tests} PRIVATE
    ONNXC_EXAMPLE_BACKEND_FOLDER="$<TARGET_FILE_DIR:onnxc_backend_plain>")
endforeach()
if(ONNXC_ONEDNN)
  add_dependencies(compile_tests onnxc_backend_onednn)
  target_compile_definitions(compile_tests PRIVATE ONNXC_ONEDNN)
endif()

if(ONNXC_PROVIDER)
  add_library(custom_operator MODULE e2e/interfaces/custom_operator.cpp)
  target_link_libraries(custom_operator PRIVATE onnxc_ort_headers)
  file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/ort_headers.txt
    CONTENT $<TARGET_PROPERTY:onnxc_ort_headers,INTERFACE_INCLUDE_DIRECTORIES>)
endif()

# The tests build these as users do. They are listed here for clang-tidy.
file(GLOB_RECURSE c_programs CONFIGURE_DEPENDS ../examples/*.c ../examples/*.cpp e2e/interfaces/*.c
  stress/services/*.cpp)
list(FILTER c_programs EXCLUDE REGEX /backend/)
add_library(c_programs OBJECT EXCLUDE_FROM_ALL ${c_programs})
target_link_libraries(c_programs PRIVATE onnxc_library)

if(ONNXC_PYTHON)
  add_subdirectory(stress/fuzz/random_models random_models)
endif()
