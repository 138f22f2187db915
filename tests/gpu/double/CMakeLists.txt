# cuda-double/libcuda.so.1: a test double of NVIDIA's driver. See ../README.md.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('purelib'))"
  OUTPUT_VARIABLE python_packages OUTPUT_STRIP_TRAILING_WHITESPACE)
find_path(CUDA_HEADERS cuda.h HINTS ${python_packages}/nvidia/cu13/include REQUIRED)

file(GLOB simulator_sources CONFIGURE_DEPENDS ptx/*.cpp)
add_library(ptx_simulator OBJECT ${simulator_sources})
target_include_directories(ptx_simulator PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(ptx_simulator SYSTEM PUBLIC ${CUDA_HEADERS})
target_link_libraries(ptx_simulator PUBLIC fmt::fmt Threads::Threads)
# Whole models run on it, so it is optimised in every build. A register's bytes have many types.
target_compile_options(ptx_simulator PRIVATE -O2 -fopenmp-simd -fvisibility=hidden
  -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math
  $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(ptx_simulator PRIVATE -march=x86-64-v3)
endif()

file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.cpp)
add_library(cuda_double SHARED ${driver_sources})
target_link_libraries(cuda_double PRIVATE ptx_simulator)
target_include_directories(cuda_double INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(cuda_double SYSTEM INTERFACE ${CUDA_HEADERS})
target_link_options(cuda_double PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(cuda_double PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda-double)
if(ONNXC_SANITIZERS MATCHES undefined) # The launcher calls it through types of its own names.
  target_compile_options(cuda_double PRIVATE -fno-sanitize=function)
endif()
