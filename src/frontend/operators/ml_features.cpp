// The operators of ai.onnx.ml that prepare features, and those on maps.
#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/lookup.h"
#include "frontend/operators/shared/ml.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

constexpr TypeSet kKeys("numbers or strings", kNumbers, kStrings);

// ---- Numbers

// One value for all features of `x`, or one for each, in the element type of `x`.
Value per_feature(const Node& node, std::string_view name, const Tensor& list, Value x) {
  const Value values = cast(constant(node.graph(), list), x.dtype());
  if (list.size() == 1) return reshape(values, {});
  node.expect_rank_at_least(x, 1);
  node.require(equal(x.shape().back(), list.size()), Kind::ShapeMismatch,
               "'{}' has values for {} features, but the input is {}", name, list.size(), x);
  return values;
}

Value as_real(Value x) { return x.dtype() == DType::F64 ? x : cast(x, DType::F32); }

Value array_feature_extractor(Node& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1, kIndices);
  node.expect_rank_at_least(x, 1);
  return take(x.rank() == 1 ? unsqueeze(x, {0}) : x, flatten_all(indices), -1);
}

Value binarizer(Node& node) {
  const Value x = node.input(0, kNumbers);
  return cast(to_real(x) > node.number("threshold", 0), x.dtype());
}

Value feature_vectorizer(Node& node) {
  const Tensor widths = integer_list(node, "inputdimensions");
  expect_length("inputdimensions", widths, node.input_count());
  Values parts;
  for (const int64_t width : widths.to_integers()) {
    if (width < 0 || width > kMaxExtent)
      Node::reject("inputdimensions", fmt::format("holds {}, which is no width", width));
    const Value x = cast(node.input(static_cast<int>(parts.size()), kNumbers), DType::F32);
    const Dim rows = x.rank() > 1 ? x.dim(0) : 1;
    const Dim given = product(std::span(x.shape()).subspan(x.rank() > 1 ? 1 : 0));
    parts.push_back(pad(reshape(x, {rows, given}), scalar_like(x, 0), {0, 0}, {0, width - given}));
  }
  return concat(parts, 1);
}

Value imputer(Node& node) {
  const Value x = node.input(0, kNumbers);
  const bool real = is_float(x.dtype());
  const std::string_view name = real ? "imputed_value_floats" : "imputed_value_int64s";
  const Tensor imputed = real ? float_list(node, name) : integer_list(node, name);
  if (imputed.size() == 0)
    Node::reject(name, fmt::format("is required for an input of {}", name_of(x.dtype())));
  const double replaced = node.number("replaced_value_float", 0);
  const Value marker =
      real ? scalar_like(x, replaced) : dim_like(x, node.integer("replaced_value_int64", 0));
  const Value missing = real && std::isnan(replaced) ? is_nan(x) : is_equal(x, marker);
  return select(missing, per_feature(node, name, imputed, x), x);
}

Value row_norms(std::string_view norm, Value rows) {
  if (norm == "MAX") return reduce_max(rows, {1});
  return norm == "L1" ? reduce_sum(abs(rows), {1}) : sqrt(reduce_sum(rows * rows, {1}));
}

Value normalizer(Node& node) {
  const Value rows = cast(sample_rows(node), DType::F32);
  const Value norms = row_norms(node.choice("norm", {"MAX", "L1", "L2"}), rows);
  const Value divisors = select(is_equal(norms, scalar_like(rows, 0)), scalar_like(rows, 1), norms);
  return reshape(rows / divisors, node.input(0).shape());
}

Value scaler(Node& node) {
  Value x = as_real(node.input(0, kNumbers));
  if (const Tensor offset = float_list(node, "offset"); offset.size() > 0)
    x = x - per_feature(node, "offset", offset, x);
  if (const Tensor scale = float_list(node, "scale"); scale.size() > 0)
    x = x * per_feature(node, "scale", scale, x);
  return cast(x, DType::F32);
}

// ---- Categories

// For each element of `x`, the value of its key, or else the node's default of that type.
Value translate(const Node& node, Value x, const Tensor& keys, const Tensor& values) {
  Tensor table = Tensor::uninitialized(values.dtype(), {values.size() + 1});
  copy_elements(table, 0, values, 0, values.size());
  if (const Tensor given = tensor_list(node, "default_tensor"); given.size() > 0) {
    if (given.size() != 1 || given.dtype() != values.dtype())
      Node::reject("default_tensor", fmt::format("must be one {}", name_of(values.dtype())));
    copy_elements(table, values.size(), given, 0, 1);
  } else if (values.dtype() == DType::String) {
    table.mutable_elements<std::string>().back() = node.text("default_string", "_Unused");
  } else if (is_float(values.dtype())) {
    write_row(table, values.size(), std::array{node.number("default_float", -0.0)});
  } else {
    write_row(table, values.size(), std::array{node.integer("default_int64", -1)});
  }
  return take(constant(node.graph(), table), find_in(x, keys), 0);
}

// In the direction that the type of the input asks for.
Value translate_either_way(const Node& node, const Tensor& strings, const Tensor& integers) {
  const Value x = node.input(0, TypeSet("integers or strings", kIntegers, kStrings));
  return x.dtype() == DType::String ? translate(node, x, strings, integers)
                                    : translate(node, x, integers, strings);
}

Value category_mapper(Node& node) {
  const Tensor strings = string_list(node, "cats_strings");
  const Tensor integers = integer_list(node, "cats_int64s");
  expect_length("cats_int64s", integers, strings.size());
  return translate_either_way(node, strings, integers);
}

Tensor list_of_any_type(const Node& node, const std::string& prefix) {
  return only_list(prefix + "_*",
                   {string_list(node, prefix + "_strings"), integer_list(node, prefix + "_int64s"),
                    float_list(node, prefix + "_floats"), tensor_list(node, prefix + "_tensor")});
}

Value label_encoder(Node& node) {
  if (node.opset() < 2) {
    const Tensor classes = string_list(node, "classes_strings");
    Integers positions(classes.size());
    std::iota(positions.begin(), positions.end(), 0);
    return translate_either_way(node, classes,
                                Tensor::of_integers(DType::I64, classes.extents(), positions));
  }
  const Tensor keys = list_of_any_type(node, "keys");
  const Tensor values = list_of_any_type(node, "values");
  expect_length("values_*", values, keys.size());
  return translate(node, node.input(0, kKeys), keys, values);
}

Value one_hot_encoder(Node& node) {
  const Tensor categories =
      only_list("cats_*", {string_list(node, "cats_strings"), integer_list(node, "cats_int64s")});
  const Value positions =
      find_in(node.input(0, kKeys), categories,
              node.flag("zeros", true) ? IfUnknown::PastTheEnd : IfUnknown::Fail);
  return cast(is_equal(unsqueeze(positions, {-1}), iota(node.graph(), categories.size())),
              DType::F32);
}

// ---- Maps

struct MapItems {
  Value keys;
  Value values;
};

MapItems items_of(const Node& node) {
  const Values items = call_library(node.graph(), "map_items", Values{node.operand(0)});
  return {items[0], reshape(items[1], items[0].shape())};
}

// A row of `width` with the values at their positions. Those at position `width` are dropped.
Value spread(Value values, Value positions, int64_t width) {
  const Value zero = zero_like(values);
  const Value row =
      scatter(full(zero, {width + 1}), {kIndexed}, Values{positions}, values, Combiner::Replace);
  return unsqueeze(slice(row, 0, 0, width), {0});
}

Value cast_map(Node& node) {
  const std::string_view to = node.choice("cast_to", {"TO_FLOAT", "TO_INT64", "TO_STRING"});
  const DType numeric = to == "TO_FLOAT" ? DType::F32 : DType::I64;
  const auto [keys, given] = items_of(node);
  if (keys.dtype() != DType::I64) throw Error(Kind::TypeMismatch, "the map's keys must be i64");
  const Value values = cast(given, to == "TO_STRING" ? DType::String : numeric);
  if (node.choice("map_form", {"DENSE", "SPARSE"}) == "DENSE") return unsqueeze(values, {0});

  const int64_t width = node.positive("max_map", 1);
  if (width >= kMaxExtent) Node::reject("max_map", "is too large");
  const Dim lowest = node.dim_of(reduce_min(keys, {0}));
  node.require(at_least(lowest, 0), Kind::InvalidValue, "the map has the negative key {}", lowest);
  return spread(values, minimum(keys, dim_like(keys, width)), width);
}

Value dict_vectorizer(Node& node) {
  const Tensor vocabulary = only_list("*_vocabulary", {string_list(node, "string_vocabulary"),
                                                       integer_list(node, "int64_vocabulary")});
  const auto [keys, values] = items_of(node);
  return spread(values, find_in(keys, vocabulary), vocabulary.size());
}

Values zip_map(Node& node) {
  const Tensor labels = class_labels(node, "classlabels_int64s");
  const Value rows = cast(sample_rows(node), DType::F32);
  node.require(equal(rows.dim(1), labels.size()), Kind::ShapeMismatch,
               "there are {} labels, but the scores are {}", labels.size(), rows);
  return call_library(node.graph(), "zip_map", Values{rows, constant(node.graph(), labels)});
}

}  // namespace

constexpr Family kMlFeaturesOperators = {
    {"ArrayFeatureExtractor", 1, 2, 2, array_feature_extractor, kMlDomain},
    {"Binarizer", 1, 1, 1, binarizer, kMlDomain},
    {"CastMap", 1, 1, 1, cast_map, kMlDomain},
    {"CategoryMapper", 1, 1, 1, category_mapper, kMlDomain},
    {"DictVectorizer", 1, 1, 1, dict_vectorizer, kMlDomain},
    {"FeatureVectorizer", 1, 1, kVariadic, feature_vectorizer, kMlDomain},
    {"Imputer", 1, 1, 1, imputer, kMlDomain},
    {"LabelEncoder", 1, 1, 1, label_encoder, kMlDomain},
    {"Normalizer", 1, 1, 1, normalizer, kMlDomain},
    {"OneHotEncoder", 1, 1, 1, one_hot_encoder, kMlDomain},
    {"Scaler", 1, 1, 1, scaler, kMlDomain},
    {"ZipMap", 1, 1, 1, zip_map, kMlDomain},
};

}  // namespace onnxc::frontend
