# Links the folders' static libraries into what users get.

add_library(onnxc_fmt_inside OBJECT src/base/link_shims/fmt_inside.cpp)
target_link_libraries(onnxc_fmt_inside PRIVATE fmt::fmt)

# Gives TARGET all of some folders' code, and exports only what cmake/exports/NAME.map lists.
function(onnxc_fill_library target name)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports/${name}.map)
  onnxc_libraries_of(libraries ${ARGN})
  foreach(library IN LISTS libraries)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${library}>)
  endforeach()
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:onnxc_fmt_inside>)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports},-Bsymbolic,--gc-sections,--as-needed,--no-undefined)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${exports})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

# These two depend on the C and C++ runtimes alone, and are stripped.
add_library(onnxc_runtime_library SHARED)
onnxc_fill_library(onnxc_runtime_library runtime api/session)
add_library(onnxc_stub_library MODULE)
onnxc_fill_library(onnxc_stub_library stub api/session api/stub)
foreach(target IN ITEMS onnxc_runtime_library onnxc_stub_library)
  target_link_libraries(${target} PRIVATE onnxc_api_session)
  target_link_options(${target} PRIVATE $<$<CONFIG:Release>:LINKER:--strip-all>)
endforeach()
if(ONNXC_EVALUATOR)
  execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${RE2_LIBRARY}
    OUTPUT_VARIABLE re2_functions COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " T _Z[A-Za-z0-9_]+" re2_functions "${re2_functions}")
  list(TRANSFORM re2_functions REPLACE " T (.+)" "ONNXC_FORWARD(\\1)\n")
  string(JOIN "" re2_functions ${re2_functions})
  file(CONFIGURE OUTPUT re2/re2_functions.inc CONTENT "${re2_functions}")
  file(REAL_PATH ${RE2_LIBRARY} re2_file)
  string(REGEX MATCH "libre2\\.so\\.([0-9]+)" re2_soname ${re2_file})

  add_library(onnxc_re2_on_demand OBJECT src/base/link_shims/re2_on_demand.cpp)
  target_compile_definitions(onnxc_re2_on_demand PRIVATE
    ONNXC_RE2_FILE="${re2_soname}" ONNXC_RE2_PACKAGE="libre2-${CMAKE_MATCH_1}")
  target_include_directories(onnxc_re2_on_demand SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/re2)
  target_link_libraries(onnxc_re2_on_demand PRIVATE onnxc_base_support)
  target_sources(onnxc_runtime_library PRIVATE $<TARGET_OBJECTS:onnxc_re2_on_demand>)
  target_sources(onnxc_stub_library PRIVATE $<TARGET_OBJECTS:onnxc_re2_on_demand>)
endif()
set_target_properties(onnxc_runtime_library PROPERTIES OUTPUT_NAME onnxc_runtime EXPORT_NAME runtime)

# src/api/compile/shared_library.cpp counts on this kind of hash table, and on the place of the section.
set_target_properties(onnxc_stub_library PROPERTIES
  OUTPUT_NAME onnxc_shell PREFIX "" SKIP_BUILD_RPATH ON)
target_link_options(onnxc_stub_library PRIVATE
  LINKER:--hash-style=sysv,-T,${PROJECT_SOURCE_DIR}/cmake/stub.ld)
set(c_libraries onnxc_runtime_library)

if(NOT ONNXC_COMPILER)
  return()
endif()

set(stub_file ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/onnxc_shell.so)
set_source_files_properties(src/api/compile/shared_library.cpp PROPERTIES
  COMPILE_DEFINITIONS ONNXC_STUB_FILE="${stub_file}" OBJECT_DEPENDS ${stub_file})

add_library(onnxc_library SHARED)
get_property(folders GLOBAL PROPERTY ONNXC_FOLDERS)
set(tools ${folders})
list(FILTER tools INCLUDE REGEX ^tools/)
list(REMOVE_ITEM folders api/stub ${tools})
onnxc_fill_library(onnxc_library onnxc ${folders})
target_link_libraries(onnxc_library PRIVATE onnxc_api_compile)
set_target_properties(onnxc_library PROPERTIES OUTPUT_NAME onnxc EXPORT_NAME onnxc)
list(APPEND c_libraries onnxc_library)

# What the clients inside this project link, so that they share one copy of the compiler.
add_library(onnxc_client INTERFACE)
target_include_directories(onnxc_client INTERFACE src include)
target_link_libraries(onnxc_client INTERFACE onnxc_library fmt::fmt)
target_link_options(onnxc_client INTERFACE LINKER:--as-needed)

add_executable(onnxc src/tools/cli/main.cpp)
if(ONNXC_STATIC_LLVM)
  onnxc_libraries_of(parts ${tools} fmt_inside)
  foreach(part IN LISTS parts)
    target_sources(onnxc PRIVATE $<TARGET_OBJECTS:${part}>)
  endforeach()
  target_link_libraries(onnxc PRIVATE onnxc_client ${RE2_LIBRARY})
else()
  target_link_libraries(onnxc PRIVATE onnxc_tools_cli)
endif()

add_custom_target(products DEPENDS onnxc ${c_libraries})

if(ONNXC_PROVIDER)
  onnxc_plugin(ort)
  target_link_libraries(onnxc_plugin_ort PRIVATE onnxc_client onnxc_ort_headers)
  add_library(onnxc_provider MODULE)
  onnxc_fill_library(onnxc_provider provider plugin_ort)
  target_link_libraries(onnxc_provider PRIVATE onnxc_client)
  set_target_properties(onnxc_provider PROPERTIES OUTPUT_NAME onnxc_ort)
  add_dependencies(products onnxc_provider)
endif()
