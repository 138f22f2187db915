# Makes fuzz_NAME from NAME.cpp, linked with the given folders. With fuzzer-no-link among the
# sanitizers it is a libFuzzer program. Either way a test replays the inputs in findings/NAME.
add_library(onnxc_fuzzer OBJECT fuzzer.cpp libfuzzer.cpp)
target_link_libraries(onnxc_fuzzer PUBLIC onnxc_base_tensor)
add_library(onnxc_replay OBJECT replay.cpp)
target_link_libraries(onnxc_replay PUBLIC onnxc_base_support)

function(onnxc_fuzzer name)
  onnxc_libraries_of(ARGN ${ARGN})
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE onnxc_fuzzer ${ARGN})
  set(replay fuzz_${name})
  if(ONNXC_SANITIZERS MATCHES fuzzer-no-link)
    # ASan's own `new` ends the process where the usual one throws.
    target_link_options(fuzz_${name} PRIVATE
      -fsanitize=fuzzer -static-libsan -fno-sanitize-link-c++-runtime)
    list(APPEND replay -runs=0)
  else()
    target_link_libraries(fuzz_${name} PRIVATE onnxc_replay)
  endif()
  set(findings ${CMAKE_CURRENT_SOURCE_DIR}/findings/${name})
  if(EXISTS ${findings})
    add_test(NAME findings.${name} COMMAND ${replay} ${findings})
    set_tests_properties(findings.${name} PROPERTIES TIMEOUT 120)
  endif()
endfunction()

onnxc_fuzzer(model frontend)
target_sources(fuzz_model PRIVATE model_mutator.cpp)
onnxc_fuzzer(tensor tools/suite)
onnxc_fuzzer(spec base/tensor)
onnxc_fuzzer(ir ir)
onnxc_fuzzer(plan runtime/format)
