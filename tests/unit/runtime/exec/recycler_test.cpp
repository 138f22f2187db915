#include <gtest/gtest.h>

#include "runtime/exec/allocators.h"

namespace onnxc::runtime {
namespace {

constexpr int64_t kLarge = 100000;

TEST(Recycler, ReusesABlockOnlyOnceItsTensorsAreGone) {
  Recycler recycler;
  Tensor first = recycler.allocate(DType::I32, kLarge);
  first.mutable_elements<int32_t>().back() = 7;
  const std::byte* place = first.bytes();
  Tensor view = first.reshaped({1, kLarge});
  first = {};
  const Tensor second = recycler.allocate(DType::I32, kLarge);
  EXPECT_NE(second.bytes(), place);

  view = {};
  recycler.trim();
  const Tensor grown = recycler.allocate(DType::I32, kLarge + 1);
  EXPECT_EQ(grown.bytes(), place);
  EXPECT_EQ(grown.elements<int32_t>()[kLarge - 1], 7);
}

TEST(Recycler, KeepsAnIdleBlockWhileAnotherSizeIsInUse) {
  Recycler recycler;
  const std::byte* place = recycler.allocate(DType::I32, kLarge).bytes();
  const Tensor other = recycler.allocate(DType::I32, kLarge * 3 / 4);
  EXPECT_EQ(recycler.allocate(DType::I32, kLarge).bytes(), place);
}

TEST(Recycler, TensorsOutliveIt) {
  Tensor tensor = Recycler().allocate(DType::I32, kLarge);
  tensor.mutable_elements<int32_t>().back() = 7;
  EXPECT_EQ(tensor.to_integers().back(), 7);
}

}  // namespace
}  // namespace onnxc::runtime
