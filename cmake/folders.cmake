# Sets VARIABLE to the libraries of the given folders: onnxc_base_tensor for base/tensor.
function(onnxc_libraries_of variable)
  list(TRANSFORM ARGN REPLACE / _)
  list(TRANSFORM ARGN PREPEND onnxc_)
  set(${variable} ${ARGN} PARENT_SCOPE)
endfunction()

# Makes a static library from the sources under src/PATH, less the subfolders named after WITHOUT.
function(onnxc_folder path)
  cmake_parse_arguments(PARSE_ARGV 1 folder "NO_LIBRARY" "" "WITHOUT;USES;PUBLIC;PRIVATE")
  if(folder_NO_LIBRARY)
    return()
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${path}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  foreach(subfolder IN LISTS folder_WITHOUT)
    list(FILTER sources EXCLUDE REGEX "/src/${path}/${subfolder}/")
  endforeach()
  onnxc_libraries_of(library ${path})
  onnxc_libraries_of(used ${folder_USES})
  add_library(${library} STATIC ${sources})
  target_include_directories(${library} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${library} PUBLIC ${used} ${folder_PUBLIC} PRIVATE ${folder_PRIVATE})
  set_property(GLOBAL APPEND PROPERTY ONNXC_FOLDERS ${path})
endfunction()

# Makes the object library onnxc_plugin_NAME from the sources in plugins/NAME.
function(onnxc_plugin name)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/plugins/${name}/*.cpp)
  add_library(onnxc_plugin_${name} OBJECT ${sources})
  target_include_directories(onnxc_plugin_${name} PRIVATE ${PROJECT_SOURCE_DIR}/plugins)
endfunction()

# Gives the library of FOLDER the contents of one of its files, as `const char* const onnxc::tools::NAME`.
function(onnxc_embed_text folder file name)
  set(path ${PROJECT_SOURCE_DIR}/src/${folder}/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  set(source ${PROJECT_BINARY_DIR}/embedded/${file}.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
namespace onnxc::tools {
extern const char* const @name@;
const char* const @name@ = R"embedded(@text@)embedded";
}  // namespace onnxc::tools
]])
  onnxc_libraries_of(library ${folder})
  target_sources(${library} PRIVATE ${source})
endfunction()
