cmake_minimum_required(VERSION 3.25)
include(cmake/tools.cmake)
project(onnxc VERSION 0.1.0 LANGUAGES C CXX)

include(CMakeDependentOption)
option(ONNXC_COMPILER "Build the compiler and the command; if not, the runtime alone" ON)
cmake_dependent_option(ONNXC_EVALUATOR "Put the evaluator into the runtime" ON "NOT ONNXC_COMPILER" ON)
cmake_dependent_option(ONNXC_STATIC_LLVM "Link LLVM statically, as releases do" OFF ONNXC_COMPILER OFF)
cmake_dependent_option(ONNXC_PROVIDER "Build the provider for ONNX Runtime" OFF ONNXC_COMPILER OFF)
cmake_dependent_option(ONNXC_PYTHON "Build the Python package" OFF ONNXC_COMPILER OFF)
option(ONNXC_ONEDNN "Build the back end for oneDNN" OFF)
cmake_dependent_option(ONNXC_TESTS "Build the tests" ON ONNXC_COMPILER OFF)
cmake_dependent_option(ONNXC_GPU_KIT "Install the tests of the GPU's generators" OFF "NOT ONNXC_TESTS" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Werror=switch)
add_compile_options(-ffunction-sections -fdata-sections -fvisibility-inlines-hidden)
onnxc_prefer_lld()

set(ONNXC_SANITIZERS "" CACHE STRING "What to give -fsanitize=, such as address,undefined")
if(ONNXC_SANITIZERS)
  add_compile_options(-O1 -fsanitize=${ONNXC_SANITIZERS} -fno-sanitize-recover=all)
  # Shared, so that the libraries have no undefined symbols and Python can preload it.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
    OUTPUT_VARIABLE asan_library OUTPUT_STRIP_TRAILING_WHITESPACE)
  cmake_path(GET asan_library PARENT_PATH sanitizer_folder)
  # ASan looks for the C++ library's functions as it starts.
  file(WRITE ${PROJECT_BINARY_DIR}/preload.txt "${asan_library} libstdc++.so.6")
  add_link_options(-fsanitize=${ONNXC_SANITIZERS} -shared-libsan LINKER:-rpath,${sanitizer_folder})
endif()

include(cmake/dependencies.cmake)
include(cmake/folders.cmake)

# The layers, lowest first. A folder may include only those above it: scripts/check_layers.py.
onnxc_folder(base/support PUBLIC fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
onnxc_folder(base/tensor USES base/support)
onnxc_folder(base/target USES base/support)
onnxc_folder(base/link_shims NO_LIBRARY)
onnxc_folder(runtime/format USES base/tensor)
onnxc_folder(runtime/cuda USES runtime/format base/target)
onnxc_folder(runtime/exec USES runtime/cuda)

if(ONNXC_EVALUATOR)
  onnxc_folder(ir WITHOUT library evaluator USES base/tensor)
  onnxc_folder(ir/library USES ir PRIVATE ${RE2_LIBRARY} ${UTF8PROC_LIBRARY})
  onnxc_folder(ir/evaluator USES ir/library)
  onnxc_folder(frontend/onnx USES base/tensor)
  onnxc_folder(frontend WITHOUT onnx deferred USES ir/evaluator frontend/onnx)
  onnxc_folder(frontend/deferred USES runtime/exec frontend)
endif()

if(ONNXC_COMPILER)
  onnxc_folder(opt USES ir/evaluator runtime/exec)
  onnxc_folder(codegen/loop USES ir runtime/format)
  onnxc_folder(codegen/llvm USES codegen/loop base/target PRIVATE onnxc_llvm_libraries)
  onnxc_folder(codegen/fusion USES codegen/loop)
  onnxc_folder(codegen/lower USES opt codegen/fusion codegen/llvm)
  onnxc_folder(codegen/cpu/generators USES codegen/fusion base/target)
  onnxc_folder(codegen/cpu WITHOUT generators USES codegen/lower codegen/cpu/generators)
  onnxc_folder(codegen/gpu/generators USES codegen/fusion base/target)
  onnxc_folder(codegen/gpu WITHOUT generators USES codegen/lower codegen/gpu/generators)
endif()

onnxc_folder(api/session USES runtime/exec)
onnxc_folder(api/stub USES api/session)

if(ONNXC_COMPILER)
  onnxc_folder(api/compile USES api/session codegen/cpu codegen/gpu
    PRIVATE ${XXHASH_LIBRARY} nlohmann_json::nlohmann_json)
  onnxc_folder(api/tune USES api/compile PRIVATE nlohmann_json::nlohmann_json)
  onnxc_folder(tools/inputs USES api/compile PRIVATE ${RE2_LIBRARY})
  onnxc_folder(tools/references USES tools/inputs
    PRIVATE ${RE2_LIBRARY} nlohmann_json::nlohmann_json)
  onnxc_folder(tools/suite USES tools/references PRIVATE ${RE2_LIBRARY} nlohmann_json::nlohmann_json)
  onnxc_folder(tools/debug USES tools/references PRIVATE nlohmann_json::nlohmann_json)
  onnxc_folder(tools/cli USES tools/suite tools/debug api/tune
    PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

  target_link_options(onnxc_api_compile INTERFACE -Wl,--build-id)  # The compile cache is keyed by it.
  target_include_directories(onnxc_api_compile SYSTEM PRIVATE ${RAPIDJSON_HEADERS})
  onnxc_embed_text(tools/references run_onnx_runtime.py kRunOnnxRuntimePy)
  onnxc_embed_text(tools/suite report.html kReportHtml)
endif()

target_include_directories(onnxc_runtime_format PUBLIC include)
if(ONNXC_SANITIZERS MATCHES undefined) # It looks for a signature before each kernel's code.
  set_source_files_properties(src/runtime/exec/kernel_caller.cpp PROPERTIES
    COMPILE_OPTIONS -fno-sanitize=function)
  # The driver's functions are declared with types of our own, and called from inline code.
  target_compile_options(onnxc_runtime_cuda PRIVATE -fno-sanitize=function)
  set_source_files_properties(src/runtime/exec/executor.cpp src/runtime/exec/gpu_caller.cpp
    PROPERTIES COMPILE_OPTIONS -fno-sanitize=function)
endif()
set_source_files_properties(src/api/session/c_api.cpp PROPERTIES
  COMPILE_DEFINITIONS ONNXC_VERSION="${PROJECT_VERSION}")
if(ONNXC_EVALUATOR)
  target_link_libraries(onnxc_api_session PUBLIC onnxc_frontend_deferred)
  target_compile_definitions(onnxc_api_session PRIVATE ONNXC_EVALUATOR)
endif()

include(cmake/products.cmake)
include(cmake/install.cmake)

if(ONNXC_ONEDNN)
  include(cmake/onednn.cmake)
endif()

if(ONNXC_GPU_KIT)
  include(cmake/gpu_kit.cmake)
endif()

if(ONNXC_PYTHON)
  add_subdirectory(python)
endif()

if(ONNXC_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(tests/stress/fuzz/parsers)
endif()
