find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE NB_DOMAIN onnxc
  ${sources} $<TARGET_OBJECTS:onnxc_fmt_inside>)
target_link_libraries(_core PRIVATE onnxc_client Python::NumPy)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
add_dependencies(products _core)

if(SKBUILD)
  install(TARGETS _core DESTINATION .)
  install(FILES _onnxc_command.py DESTINATION ${SKBUILD_PLATLIB_DIR})
  return()
endif()

# With build/python on its path, Python imports the package from the checkout.
set(package ${PROJECT_BINARY_DIR}/python/onnxc)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB parts CONFIGURE_DEPENDS onnxc/*)
list(FILTER parts EXCLUDE REGEX __pycache__)
foreach(part IN LISTS parts ITEMS ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib
    ${PROJECT_SOURCE_DIR}/include)
  cmake_path(GET part FILENAME name)
  file(CREATE_LINK ${part} ${package}/${name} SYMBOLIC)
endforeach()
