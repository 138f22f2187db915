#include "onednn/lower.h"

#include <limits>
#include <utility>

#include "onednn/base_ops.h"

namespace onnxc::onednn {
namespace {

using Chain = std::span<const int32_t>;  // A value, and element-wise ones that each take the last.

constexpr size_t kLongestChain = 12;

bool is_empty(const Value& value) { return element_count(dims_of(value)) == 0; }

bool is_by_channel(const Value& operand, const Value& base) {
  Dims dims(dims_of(base).size(), 1);
  dims[channel_axis(base)] = dims_of(base)[channel_axis(base)];
  return dims_of(operand) == dims;
}

class Lowering {
 public:
  explicit Lowering(Values values) : values_(values), writer_(values) {}

  Script run() {
    for (const std::vector<int32_t>& whole : chains_by_their_ends()) {
      for (Chain rest = whole; !rest.empty();) {
        writer_.begin(rest.front());
        try {
          rest = rest.subspan(write(rest));
        } catch (const std::exception& error) {
          throw Refusal(error.what(), rest.front());
        }
      }
    }
    return writer_.finish();
  }

 private:
  bool can_follow(const Value& base, int32_t last, int32_t user) const {
    const auto function = as_elementwise(values_, user, last);
    if (!function || function->needs_fixup || function->first != last ||
        dims_of(values_[user]) != dims_of(base))
      return false;
    if (!function->second) return true;
    const Value& other = values_[*function->second];
    if (element_count(dims_of(other)) == 1) return true;
    // Its softmax and binary accept more, and then misplace it if the layout is permuted or 1x1.
    return is_contraction(base) && (dims_of(other) == dims_of(base) || is_by_channel(other, base));
  }

  // A chain runs where its last value stands, since only there are all of its operands ready.
  std::vector<std::vector<int32_t>> chains_by_their_ends() const {
    std::vector<std::vector<int32_t>> users(values_.size());
    for (int32_t index = 0; index < std::ssize(values_); ++index)
      for (size_t i = 0; i < values_[index].operand_count; ++i)
        users[values_[index].operands[i]].push_back(index);
    std::vector<std::vector<int32_t>> chains(values_.size());
    std::vector<bool> is_claimed(values_.size());
    for (int32_t base = 0; base < std::ssize(values_); ++base) {
      if (values_[base].offloaded == 0 || is_claimed[base]) continue;
      std::vector<int32_t> chain = {base};
      for (int32_t last = base; chain.size() < kLongestChain; last = chain.back()) {
        if (values_[last].strides != nullptr || users[last].size() != 1) break;
        const int32_t user = users[last].front();
        if (is_claimed[user] || !can_follow(values_[base], last, user)) break;
        is_claimed[chain.emplace_back(user)] = true;
      }
      chains[chain.back()] = chain;
    }
    return chains;
  }

  // oneDNN would leave a sum of no terms unwritten.
  bool write_if_trivial(int32_t index) {
    const Value& value = values_[index];
    if (!is_empty(value) && !is_empty(values_[value.operands[0]])) return false;
    const Tensor result = writer_.room_for(index, row_major(dims_of(value), type_of(value)));
    const bool is_max = std::string_view(value.kind).ends_with("max");
    if (!is_empty(value))
      writer_.add_fill(result, is_max ? -std::numeric_limits<float>::infinity() : 0);
    writer_.define(index, result);
    return true;
  }

  std::optional<int32_t> bias_in(Chain chain) const {
    const Value& base = values_[chain.front()];
    if (chain.size() < 2 || !is_contraction(base) || !is(values_[chain[1]], "add") ||
        values_[base.operands[0]].type != ONNXC_F32)
      return std::nullopt;
    const std::optional<int32_t> other = as_elementwise(values_, chain[1], chain[0])->second;
    return is_by_channel(values_[*other], base) ? other : std::nullopt;
  }

  struct PostOps {
    dnnl::post_ops list;
    std::map<int, std::pair<int32_t, Layout>> operands;  // By argument.
  };

  // Those for all of the chain but its first value.
  PostOps post_ops_of(const BaseOp& base, Chain chain, const Layout& result) const {
    PostOps post;
    if (base.factor != 1) post.list.append_eltwise(dnnl::algorithm::eltwise_linear, base.factor, 0);
    for (size_t i = 1; i < chain.size(); ++i) {
      const Elementwise function = *as_elementwise(values_, chain[i], chain[i - 1]);
      if (!function.second) {
        post.list.append_eltwise(function.algorithm, function.alpha, function.beta);
        // The ELU that stands in for a Relu gives -0.
        if (is(values_[chain[i]], "max"))
          post.list.append_eltwise(dnnl::algorithm::eltwise_abs, 0, 0);
        continue;
      }
      const Dims dims = dims_of(values_[*function.second]);
      const Layout layout =
          dims == result.get_dims() ? result : row_major(dims, result.get_data_type());
      post.operands[DNNL_ARG_ATTR_MULTIPLE_POST_OP(post.list.len()) | DNNL_ARG_SRC_1] = {
          *function.second, layout};
      post.list.append_binary(function.algorithm, layout);
    }
    return post;
  }

  dnnl::primitive_desc alone(const BaseOp& base) const {
    return base.describe(base.result, attributes_with(post_ops_of(base, {}, {}).list));
  }

  // Writes the first values of the chain as one primitive, and says how many those are.
  size_t write(Chain chain) {
    if (write_if_trivial(chain.front())) return 1;
    const std::optional<int32_t> bias = bias_in(chain);
    BaseOp base = base_op_of(values_, chain.front(), bias, false, writer_);
    dnnl::primitive_desc primitive = alone(base);
    if (!primitive || is_reference_code(primitive)) {
      base = base_op_of(values_, chain.front(), bias, true, writer_);
      primitive = alone(base);
    }
    if (!primitive) throw Refusal("oneDNN refuses these sizes");
    if (is(values_[chain.front()], "normalize")) return write_rows(chain.front(), base, primitive);

    const Layout layout = primitive.dst_desc();
    Chain fused = base.fixup ? chain.first(1) : chain.subspan(bias ? 1 : 0);
    for (; fused.size() > 1; fused = fused.first(fused.size() - 1)) {
      const dnnl::primitive_desc longer =
          base.describe(layout, attributes_with(post_ops_of(base, fused, layout).list));
      if (!longer || std::string_view(longer.impl_info_str()) != primitive.impl_info_str())
        continue;
      primitive = longer;
      break;
    }
    std::map<int, Tensor> arguments = arguments_of(base, primitive);
    for (const auto& [argument, operand] : post_ops_of(base, fused, layout).operands)
      arguments[argument] = writer_.converted(writer_.tensor_of(operand.first), operand.second);
    const Tensor result = arguments[DNNL_ARG_DST] = writer_.room_for(fused.back(), layout);
    writer_.add(primitive, std::move(arguments), base.fixup);
    writer_.define(fused.back(), result);
    return fused.size() + (bias ? 1 : 0);
  }

  // The primitive sees a matrix, which no operand of a post-op would fit.
  size_t write_rows(int32_t index, const BaseOp& base, const dnnl::primitive_desc& primitive) {
    const Layout layout = row_major(dims_of(values_[index]), type_of(values_[index]));
    const Tensor result = writer_.room_for(index, layout);
    std::map<int, Tensor> arguments = arguments_of(base, primitive);
    arguments[DNNL_ARG_DST] = {result.buffer, base.result};
    writer_.add(primitive, std::move(arguments));
    if (base.scale) {
      writer_.add(
          dnnl::binary::primitive_desc(cpu(), dnnl::algorithm::binary_mul, layout,
                                       base.scale->layout, layout, attributes_with({})),
          {{DNNL_ARG_SRC_0, result}, {DNNL_ARG_SRC_1, *base.scale}, {DNNL_ARG_DST, result}});
    }
    writer_.define(index, result);
    return 1;
  }

  std::map<int, Tensor> arguments_of(const BaseOp& base, const dnnl::primitive_desc& primitive) {
    std::map<int, Tensor> arguments;
    for (const auto& [argument, tensor] : base.operands)
      arguments[argument] =
          writer_.converted(tensor, primitive.query_md(dnnl::query::exec_arg_md, argument));
    if (base.weights_are_ones)
      writer_.add_fill(arguments[DNNL_ARG_WEIGHTS] = writer_.scratch(primitive.weights_desc()), 1);
    return arguments;
  }

  Values values_;
  ScriptWriter writer_;
};

}  // namespace

Script lower(Values values) { return Lowering(values).run(); }

}  // namespace onnxc::onednn
