find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# In the Python package's domain, so that the two modules know each other's classes.
nanobind_add_module(onnxc_probe NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE NB_DOMAIN onnxc
  probe.cpp random_precisions.cpp rounding.cpp)
target_include_directories(onnxc_probe PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(onnxc_probe PRIVATE onnxc_client)
set_target_properties(onnxc_probe PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python)
add_dependencies(onnxc_probe _core)
