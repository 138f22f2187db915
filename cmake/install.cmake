# The same tree serves as an installation and as the inside of the Python package.
include(CMakePackageConfigHelpers)

foreach(target IN LISTS c_libraries)
  target_include_directories(${target} INTERFACE
    $<INSTALL_INTERFACE:include> $<INSTALL_INTERFACE:include/onnxc>
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include/onnxc>)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN)
  if(NOT SKBUILD)  # A wheel holds no links.
    set_target_properties(${target} PROPERTIES SOVERSION 1)
  endif()
  get_target_property(name ${target} OUTPUT_NAME)
  configure_file(cmake/library.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig)
endforeach()

install(TARGETS ${c_libraries} EXPORT onnxc DESTINATION lib)
install(EXPORT onnxc NAMESPACE onnxc:: FILE onnxc-config.cmake DESTINATION lib/cmake/onnxc)
write_basic_package_version_file(onnxc-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/onnxc-config-version.cmake DESTINATION lib/cmake/onnxc)
install(DIRECTORY include/ DESTINATION include)

if(ONNXC_COMPILER)
  set_target_properties(onnxc PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS onnxc DESTINATION bin)
else()
  install(TARGETS onnxc_stub_library DESTINATION lib)
endif()

if(ONNXC_PROVIDER)
  set_target_properties(onnxc_provider PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS onnxc_provider DESTINATION lib)
endif()

if(SKBUILD)  # A wheel brings the libraries that a system need not have, with their licences.
  foreach(library IN ITEMS ${RE2_LIBRARY} ${XXHASH_LIBRARY})
    file(REAL_PATH ${library} file)
    string(REGEX MATCH "[^/]+\\.so\\.[0-9]+" soname ${file})
    install(FILES ${file} DESTINATION lib RENAME ${soname})
  endforeach()
  foreach(package IN ITEMS llvm-22-dev libcli11-dev libfmt-dev libprotozero-dev libre2-dev
      libutf8proc-dev libxxhash-dev libzstd-dev nlohmann-json3-dev rapidjson-dev)
    install(FILES /usr/share/doc/${package}/copyright DESTINATION licenses RENAME ${package} OPTIONAL)
  endforeach()
endif()
