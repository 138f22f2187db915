# On Debian 12, `scripts/setup.sh build` installs all of these.
find_package(Threads REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
include_directories(SYSTEM ${PROTOZERO_INCLUDE_DIR})

if(ONNXC_COMPILER)
  find_package(fmt REQUIRED)
else()  # The runtime's libraries need only its headers, which suit every architecture.
  find_path(FMT_INCLUDE_DIR fmt/format.h REQUIRED)
  add_library(fmt::fmt INTERFACE IMPORTED)
  target_include_directories(fmt::fmt INTERFACE ${FMT_INCLUDE_DIR})
endif()

if(ONNXC_EVALUATOR)
  find_library(RE2_LIBRARY re2 REQUIRED)
  find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc REQUIRED)

  # The image libraries are loaded on demand, so only their headers are needed.
  find_path(PNG_HEADERS png.h REQUIRED)
  find_path(TURBOJPEG_HEADERS turbojpeg.h REQUIRED)
  find_path(TIFF_HEADERS tiffio.h REQUIRED)
  find_path(WEBP_HEADERS webp/decode.h REQUIRED)
  find_path(OPENJPEG_HEADERS openjpeg.h PATH_SUFFIXES openjpeg-2.5 REQUIRED)
  set(image_headers ${PNG_HEADERS} ${TURBOJPEG_HEADERS} ${TIFF_HEADERS} ${WEBP_HEADERS} ${OPENJPEG_HEADERS})
  list(REMOVE_ITEM image_headers ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
  list(TRANSFORM image_headers PREPEND -isystem)
  file(GLOB image_sources ${PROJECT_SOURCE_DIR}/src/ir/library/image/*.cpp)
  set_source_files_properties(${image_sources} PROPERTIES COMPILE_OPTIONS "${image_headers}")
endif()

if(ONNXC_COMPILER)
  find_package(CLI11 REQUIRED)
  find_package(nlohmann_json REQUIRED)
  find_library(XXHASH_LIBRARY xxhash REQUIRED)
  # For its streams of Unicode, which tell a text's encoding and need no library at run time.
  find_path(RAPIDJSON_HEADERS rapidjson/encodedstream.h REQUIRED)
  # The suite loads these two on demand.
  find_path(ARCHIVE_HEADERS archive.h REQUIRED)
  find_path(CURL_HEADERS curl/curl.h REQUIRED)

  find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/llvm)
  add_library(onnxc_llvm_libraries INTERFACE)
  target_include_directories(onnxc_llvm_libraries SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
  if(ONNXC_STATIC_LLVM)
    llvm_map_components_to_libnames(llvm_components
      X86CodeGen AArch64CodeGen NVPTXCodeGen Object TransformUtils)
    find_library(ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)
    if(TARGET zstd::libzstd_shared)  # LLVM asks for the shared one, which a wheel may not.
      set_target_properties(zstd::libzstd_shared PROPERTIES
        IMPORTED_LOCATION ${ZSTD_LIBRARY} IMPORTED_LOCATION_NONE ${ZSTD_LIBRARY})
    endif()
    target_link_libraries(onnxc_llvm_libraries INTERFACE ${llvm_components})
  else()
    target_link_libraries(onnxc_llvm_libraries INTERFACE LLVM)
  endif()
endif()

if(ONNXC_PROVIDER OR ONNXC_PYTHON OR ONNXC_ONEDNN)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
endif()

# Sets VARIABLE to where a package of conda-forge lies, fetching it if need be.
function(onnxc_conda_package variable package)
  execute_process(
    COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/scripts/conda.py ${package}
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "Could not fetch ${package} from conda-forge. Set ${variable} to the "
      "prefix of a copy that you have, or turn off the part that needs it.")
  endif()
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()

if(ONNXC_PROVIDER)
  if(NOT ONNXC_ORT_PREFIX)  # The oldest release that the provider is to run in.
    onnxc_conda_package(ONNXC_ORT_PREFIX onnxruntime-cpp=1.24.2=*cpu*)
  endif()
  find_path(ort_headers onnxruntime_ep_c_api.h NO_CACHE REQUIRED NO_DEFAULT_PATH
    PATHS ${ONNXC_ORT_PREFIX}/include PATH_SUFFIXES onnxruntime/core/session onnxruntime)
  add_library(onnxc_ort_headers INTERFACE)
  target_include_directories(onnxc_ort_headers SYSTEM INTERFACE ${ort_headers})
endif()
