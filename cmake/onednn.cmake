# The back end for oneDNN 3: lib/libonnxc_backend_onednn.so. It needs a build of oneDNN that runs
# on the caller's threads (DNNL_CPU_RUNTIME=THREADPOOL); ONNXC_ONEDNN_PREFIX may name your own.

set(private_folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/onnxc-onednn)
if(ONNXC_ONEDNN_PREFIX)
  set(onednn_prefix ${ONNXC_ONEDNN_PREFIX})
  find_library(onednn_library dnnl NO_CACHE REQUIRED NO_DEFAULT_PATH
    PATHS ${onednn_prefix} PATH_SUFFIXES lib lib64)
else()
  # conda-forge's needs a newer C++ library than Debian 12 has, which does not load beside the
  # system's under the same name. So both get private names.
  onnxc_conda_package(onednn_prefix onednn=3.13.4=threadpool*)
  onnxc_conda_package(cxx_prefix libstdcxx=16.2.0)
  cmake_path(GET Python_EXECUTABLE PARENT_PATH python_folder)
  find_program(PATCHELF patchelf HINTS ${python_folder} REQUIRED)
  set(onednn_library ${private_folder}/libonnxc_dnnl.so.3)
  set(cxx_library ${private_folder}/libonnxc_stdc++.so.6)
  add_custom_command(
    OUTPUT ${onednn_library} ${cxx_library}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${private_folder}
    COMMAND ${CMAKE_STRIP} --strip-debug -o ${cxx_library} ${cxx_prefix}/lib/libstdc++.so.6
    COMMAND ${PATCHELF} --set-soname libonnxc_stdc++.so.6 ${cxx_library}
    COMMAND ${PATCHELF} --set-soname libonnxc_dnnl.so.3 --output ${onednn_library}
            ${onednn_prefix}/lib/libdnnl.so.3
    COMMAND ${PATCHELF} --replace-needed libstdc++.so.6 libonnxc_stdc++.so.6 ${onednn_library}
    VERBATIM)
  add_custom_target(onnxc_private_onednn DEPENDS ${onednn_library})
  install(DIRECTORY ${private_folder} DESTINATION lib)
endif()

onnxc_plugin(onednn)
target_include_directories(onnxc_plugin_onednn PRIVATE include)
target_include_directories(onnxc_plugin_onednn SYSTEM PRIVATE ${onednn_prefix}/include)

set(exports ${PROJECT_SOURCE_DIR}/cmake/exports/backend.map)
add_library(onnxc_backend_onednn MODULE $<TARGET_OBJECTS:onnxc_plugin_onednn>)
add_library(onnxc_dnnl SHARED IMPORTED)
set_target_properties(onnxc_dnnl PROPERTIES IMPORTED_LOCATION ${onednn_library})
target_link_libraries(onnxc_backend_onednn PRIVATE onnxc_dnnl)
target_link_options(onnxc_backend_onednn PRIVATE
  LINKER:--version-script=${exports},--gc-sections,--no-undefined)
set_target_properties(onnxc_backend_onednn PROPERTIES LINKER_LANGUAGE CXX)
if(ONNXC_ONEDNN_PREFIX)
  set_target_properties(onnxc_backend_onednn PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
else()
  add_dependencies(onnxc_backend_onednn onnxc_private_onednn)
  set_target_properties(onnxc_backend_onednn PROPERTIES
    INSTALL_RPATH $ORIGIN/onnxc-onednn BUILD_WITH_INSTALL_RPATH ON)
endif()
install(TARGETS onnxc_backend_onednn DESTINATION lib)
if(TARGET products)
  add_dependencies(products onnxc_backend_onednn)
endif()
