// What the compiler asks of a target. src/codegen has the CPU's and the GPU's.
//
// An object serves one compile: the passes ask it what it can do and prefers, lowering hands it
// each kernel of the fused graph, and at the end it emits the code of all of them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/support/diagnostic.h"
#include "opt/fused_graph.h"
#include "opt/layout/view.h"
#include "opt/shape_hints.h"
#include "runtime/format/executable.h"

namespace onnxc::opt {

class Storage;

// The forms that kernels take on their way to machine code.
enum class KernelForm : uint8_t { LoopIr, Llvm, Assembly };

class CodeGenerator {
 public:
  virtual ~CodeGenerator() = default;

  // Whether its kernels run in a memory of their own, to which values must be copied.
  virtual bool is_for_gpu() const { return false; }

  // ---- For fusion

  // Whether it has code for a primitive on ranked tensors. If not, the evaluator runs that.
  virtual bool supports(const Graph& graph, const Primitive& primitive) const = 0;
  // Why the three groups cannot be one kernel, or nothing if they can.
  virtual std::string why_not_flash_attention(const FusedGraph& fused,
                                              const FlashAttention& attention) const = 0;
  // Whether its flash attention works through the keys in tiles. It then takes constant keys too,
  // and computes cheap operands and masks as it reads them.
  virtual bool tiles_attention() const { return false; }
  // Whether a depthwise and a pointwise convolution, in either order, are faster in one kernel.
  virtual bool gains_from_block(const FusedGraph& /*fused*/, const FusionGroup& /*from*/,
                                const FusionGroup& /*to*/) const {
    return false;
  }

  // ---- For layout

  // The order of the loops around an anchor, outermost first. Its results keep the innermost.
  virtual Axes loop_order(const Primitive& anchor) const = 0;
  // Whether the primitive would copy a first operand that is not NHWC.
  virtual bool wants_nhwc(const Graph& graph, const Primitive& user) const = 0;
  // The elements to leave unused after each pixel of an NHWC tensor that a window slides over.
  virtual int64_t pixel_gap(const Type& type) const = 0;

  // ---- For lowering. Each adds steps to the plan, and places the results in `storage`.

  // First, for choices that span the graph.
  virtual void prepare(const FusedGraph& fused, const ShapeHints& hints) = 0;
  virtual void lower_group(Storage& storage, const FusionGroup& group) = 0;
  virtual void lower_attention(Storage& storage, const FlashAttention& attention) = 0;
  virtual void lower_block(Storage& /*storage*/, const DepthwiseBlock& /*block*/) {
    ONNXC_UNREACHABLE();
  }
  // A Scatter, into a result that holds its data already; a Scan; or an ArgReduce.
  virtual void lower_opaque(Storage& storage, ValueId id) = 0;
  virtual void lower_copy(Storage& storage, const View& from, const View& to,
                          const std::vector<plan::NodeId>& nodes) = 0;

  // ---- After lowering

  virtual std::string print_kernels(const plan::Plan& plan, KernelForm form) const = 0;
  // Gives the executable its code, and says in its plan what that code needs.
  virtual void emit(runtime::Executable& executable) const = 0;
};

}  // namespace onnxc::opt
