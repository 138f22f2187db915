// Seeded problems of awkward sizes, against the definitions written out as plain loops.
#include <gtest/gtest.h>

#include <random>

#include "ir/evaluator/evaluate.h"
#include "ir/formula.h"
#include "unit/ir/evaluator/literals.h"

namespace onnxc::inline ir {
namespace {

class RandomProblems : public testing::Test {
 protected:
  int64_t pick(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }

  // Small integers, so that every order of summing gives the same.
  Tensor random_tensor(const Extents& extents) {
    std::vector<double> values(element_count(extents));
    for (double& value : values) value = static_cast<double>(pick(-9, 9));
    return Tensor::of_floats(DType::F32, extents, values);
  }

  Window random_window() {
    return {.sizes = {pick(1, 3), pick(1, 4)},
            .strides = {pick(1, 3), pick(1, 2)},
            .dilations = {pick(1, 2), pick(1, 3)},
            .before = {pick(-1, 4), pick(-1, 4)}};
  }

  Value random_slice(Value x, const Shape& sizes) {
    Shape starts;
    Shape steps;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t room = x.dim(axis).constant() - 1;
      const int64_t gaps = sizes[axis].constant() - 1;
      const int64_t step = pick(1, gaps == 0 ? 3 : room / gaps);
      const int64_t first = pick(0, room - (step * gaps));
      const bool backwards = pick(0, 1) == 1;
      starts.push_back(backwards ? first + (step * gaps) : first);
      steps.push_back(backwards ? -step : step);
    }
    return slice(x, starts, steps, sizes);
  }

 private:
  std::mt19937_64 engine_{1};
};

std::vector<double> result_of(Value value) {
  value.graph().set_results({{value}});
  return Evaluator(value.graph()).run({})[0].tensor().to_floats();
}

// Calls `visit(tap, offset within a channel)` for the taps of one window that lie within `x`.
template <class Visit>
void for_each_tap(const Tensor& x, const Window& window, int64_t row, int64_t column, Visit visit) {
  const int64_t width = window.sizes[1].constant();
  for (int64_t tap = 0; tap < window.sizes[0].constant() * width; ++tap) {
    const int64_t i = (row * window.strides[0]) + (tap / width * window.dilations[0]) -
                      window.before[0].constant();
    const int64_t j = (column * window.strides[1]) + (tap % width * window.dilations[1]) -
                      window.before[1].constant();
    if (i >= 0 && i < x.extents()[2] && j >= 0 && j < x.extents()[3])
      visit(tap, (i * x.extents()[3]) + j);
  }
}

TEST_F(RandomProblems, MatMul) {
  for (int problem = 0; problem < 100; ++problem) {
    const int64_t m = pick(1, 5), k = pick(1, 9), n = pick(1, 18);
    const Tensor a = random_tensor({2, 1, m, k});
    const Tensor b = random_tensor({1, 3, k, n});
    std::vector<double> expected(6 * m * n);
    for (int64_t at = 0; at < 6 * m * n; ++at) {
      const int64_t batch = at / n / m;
      for (int64_t i = 0; i < k; ++i) {
        expected[at] += a.elements<float>()[(((batch / 3 * m) + (at / n % m)) * k) + i] *
                        b.elements<float>()[(((batch % 3 * k) + i) * n) + (at % n)];
      }
    }
    Graph graph;
    ASSERT_EQ(result_of(matmul(constant(graph, a), constant(graph, b))), expected) << problem;
  }
}

TEST_F(RandomProblems, Convolution) {
  for (int problem = 0; problem < 200; ++problem) {
    const Window window = random_window();
    const int64_t groups = pick(1, 3), channels = pick(1, 3), filters = pick(1, 3);
    const int64_t height = pick(1, 5), width = pick(1, 11), taps = product(window.sizes).constant();
    const Tensor x = random_tensor({2, groups * channels, pick(1, 7), pick(1, 9)});
    const Tensor w = random_tensor(
        {groups * filters, channels, window.sizes[0].constant(), window.sizes[1].constant()});
    const int64_t plane = x.extents()[2] * x.extents()[3];
    std::vector<double> expected(2 * groups * filters * height * width);
    for (int64_t at = 0; at < std::ssize(expected); ++at) {
      const int64_t map = at / width / height;
      for (int64_t c = 0; c < channels; ++c) {
        for_each_tap(x, window, at / width % height, at % width, [&](int64_t tap, int64_t offset) {
          expected[at] +=
              x.elements<float>()[(((map / filters * channels) + c) * plane) + offset] *
              w.elements<float>()[(((map % (groups * filters) * channels) + c) * taps) + tap];
        });
      }
    }
    Graph graph;
    const Value y =
        convolution(constant(graph, x), constant(graph, w), window, groups, {height, width});
    ASSERT_EQ(result_of(y), expected) << problem;
  }
}

TEST_F(RandomProblems, WindowReduce) {
  for (int problem = 0; problem < 200; ++problem) {
    const Window window = random_window();
    const int64_t height = pick(1, 5), width = pick(1, 11);
    const Tensor x = random_tensor({2, 2, pick(1, 7), pick(1, 9)});
    std::vector<double> expected(4 * height * width);
    for (int64_t at = 0; at < std::ssize(expected); ++at) {
      for_each_tap(x, window, at / width % height, at % width, [&](int64_t, int64_t offset) {
        expected[at] += x.elements<float>()[(at / width / height * (x.size() / 4)) + offset];
      });
    }
    Graph graph;
    const Value y = window_reduce(Combiner::Add, constant(graph, x), window, {height, width});
    ASSERT_EQ(result_of(y), expected) << problem;
  }
}

TEST_F(RandomProblems, RowsThatStraddleChunks) {
  const Tensor x = random_tensor({37, 11, 9});
  const Tensor scale = random_tensor({1, 37, 1});
  std::vector<double> expected;
  for (int64_t at = 0; at < x.size(); ++at) {
    const int64_t i = at / 9 % 37, j = at / 9 / 37;
    expected.push_back(x.elements<float>()[(((i * 11) + j) * 9) + (at % 9)] *
                       scale.elements<float>()[i]);
  }
  Graph graph;
  EXPECT_EQ(result_of(transpose(constant(graph, x), {1, 0, 2}) * constant(graph, scale)), expected);
}

TEST_F(RandomProblems, WideTranspose) {
  const Tensor x = random_tensor({67, 23});
  std::vector<double> expected;
  for (int64_t at = 0; at < x.size(); ++at)
    expected.push_back(x.elements<float>()[(at % 67 * 23) + (at / 67)]);
  Graph graph;
  EXPECT_EQ(result_of(transpose(constant(graph, x), {1, 0})), expected);
}

TEST_F(RandomProblems, PartsOfConstantsMatchTheWhole) {
  for (int problem = 0; problem < 300; ++problem) {
    Graph graph;
    const Value grid =
        constant(graph, random_tensor({9, 1, 12})) * cast(iota(graph, {9, 7, 12}, 1), DType::F32);
    const Value shared = transpose(grid, {2, 0, 1});
    const Shape sizes = {pick(1, 6), pick(1, 5), pick(1, 4)};
    const Value sum = random_slice(shared, sizes) + random_slice(shared, sizes);
    const Value y = random_slice(unsqueeze(sum, {1}), {pick(1, sizes[0].constant()), 1,
                                                       pick(1, sizes[1].constant()), sizes[2]});
    ASSERT_EQ(evaluate_constant(graph, y.id()).to_floats(), result_of(y)) << problem;
  }
}

}  // namespace
}  // namespace onnxc::inline ir
