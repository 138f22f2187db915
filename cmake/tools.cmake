# Prefers Clang 22, ccache and LLD, where they are installed and nothing else was asked for.
if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX} AND NOT CMAKE_TOOLCHAIN_FILE)
  find_program(ONNXC_CLANG_CXX clang++-22)
  find_program(ONNXC_CLANG_C clang-22)
  if(ONNXC_CLANG_CXX AND ONNXC_CLANG_C)
    set(CMAKE_CXX_COMPILER ${ONNXC_CLANG_CXX} CACHE FILEPATH "")
    set(CMAKE_C_COMPILER ${ONNXC_CLANG_C} CACHE FILEPATH "")
  endif()
endif()

find_program(ONNXC_CCACHE ccache)
if(ONNXC_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Cached objects do not depend on where the checkout lies.
  set(CMAKE_CXX_COMPILER_LAUNCHER
    env CCACHE_BASEDIR=${CMAKE_CURRENT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${ONNXC_CCACHE})
endif()

macro(onnxc_prefer_lld)
  include(CheckLinkerFlag)
  check_linker_flag(CXX -fuse-ld=lld ONNXC_HAS_LLD)
  if(ONNXC_HAS_LLD)
    add_link_options(-fuse-ld=lld)
  endif()
endmacro()
