# Makes the static library onnxc_NAME from the sources in src/NAME.
function(onnxc_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 folder "" "" "USES;PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  list(TRANSFORM folder_USES PREPEND onnxc_)
  if(NOT sources)
    add_library(onnxc_${name} INTERFACE)
    target_link_libraries(onnxc_${name} INTERFACE ${folder_USES} ${folder_PUBLIC})
    return()
  endif()
  add_library(onnxc_${name} STATIC ${sources})
  target_include_directories(onnxc_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(onnxc_${name} PUBLIC ${folder_USES} ${folder_PUBLIC} PRIVATE ${folder_PRIVATE})
endfunction()

# Gives the library of FOLDER the contents of one of its files, as `const char* const onnxc::NAME`.
function(onnxc_embed_text folder file name)
  set(path ${PROJECT_SOURCE_DIR}/src/${folder}/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  set(source ${PROJECT_BINARY_DIR}/embedded/${file}.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
namespace onnxc {
extern const char* const @name@;
const char* const @name@ = R"embedded(@text@)embedded";
}  // namespace onnxc
]])
  target_sources(onnxc_${folder} PRIVATE ${source})
endfunction()
