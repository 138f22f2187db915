// The element types that an operand of an operator may have.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "base/tensor/dtype.h"

namespace onnxc::frontend {

class TypeSet {
 public:
  // `description` goes on from "must hold".
  constexpr TypeSet(std::string_view description, std::initializer_list<DType> members)
      : description_(description) {
    for (const DType member : members) bits_ |= bit(member);
  }
  constexpr TypeSet(std::string_view description, TypeSet some, TypeSet others)
      : description_(description), bits_(some.bits_ | others.bits_) {}
  static constexpr TypeSet all() {
    TypeSet set("anything", {});
    set.bits_ = ~uint64_t{0};
    return set;
  }

  constexpr bool contains(DType dtype) const { return (bits_ & bit(dtype)) != 0; }
  constexpr std::string_view description() const { return description_; }

 private:
  static constexpr uint64_t bit(DType dtype) { return uint64_t{1} << static_cast<int>(dtype); }

  std::string_view description_;
  uint64_t bits_ = 0;
};

inline constexpr TypeSet kAnyType = TypeSet::all();
inline constexpr TypeSet kBools("bools", {DType::Bool});
inline constexpr TypeSet kStrings("strings", {DType::String});
inline constexpr TypeSet kIndices("i32 or i64", {DType::I32, DType::I64});
inline constexpr TypeSet kFloats("f16, bf16, f32 or f64",
                                 {DType::F16, DType::BF16, DType::F32, DType::F64});
inline constexpr TypeSet kTinyFloats("floats of up to 8 bits",
                                     {DType::F8E4M3FN, DType::F8E4M3FNUZ, DType::F8E5M2,
                                      DType::F8E5M2FNUZ, DType::F8E8M0, DType::F6E2M3,
                                      DType::F6E3M2, DType::F4E2M1});
inline constexpr TypeSet kAllFloats("floats", kFloats, kTinyFloats);
inline constexpr TypeSet kIntegers("integers of 8 to 64 bits",
                                   {DType::I8, DType::U8, DType::I16, DType::U16, DType::I32,
                                    DType::U32, DType::I64, DType::U64});
inline constexpr TypeSet kNumbers("floats of 16 to 64 bits or integers of 8 to 64 bits", kFloats,
                                  kIntegers);
inline constexpr TypeSet kNumbersAndBools("numbers or bools", kNumbers, kBools);

}  // namespace onnxc::frontend
