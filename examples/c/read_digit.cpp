// Usage: read_digit digits.onnx < sample.txt. Compiles the model, so it links the whole of onnxc.
#include <algorithm>
#include <array>
#include <iostream>
#include <onnxc.hpp>

int main(int argc, char** argv) try {
  std::array<float, 64> image = {};
  std::array<float, 10> scores = {};
  for (float& pixel : image) std::cin >> pixel;

  onnxc::Context context(
      onnxc::Program::compile(argc > 1 ? argv[1] : "digits.onnx", {"threads=1"}));
  context.set_input("image", image, {1, 1, 8, 8});
  context.set_output_buffer("probabilities", scores);
  context.run();
  std::cout << "class " << std::max_element(scores.begin(), scores.end()) - scores.begin() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
