// One call of a kernel in the making: the fusion that its generator gets, and the buffers that it
// takes.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"
#include "opt/lower/storage.h"

namespace onnxc::codegen {

using opt::View;

// Alike kernels compile once.
struct Kernels {
  int32_t add(opt::PlanBuilder& plan, const std::string& name, loop::Function function);

  std::vector<loop::Function> functions;  // One for each of the plan's kernels.
  std::map<loop::Function, int32_t> numbers;
};

// What every target has at hand while it lowers a kernel.
struct KernelLowering {
  const Graph& graph;
  const Target& target;
  opt::PlanBuilder& plan;
  opt::Storage& storage;
  Kernels& kernels;
};

class KernelCall {
 public:
  // The buffer of a view that only the stages of a row pipeline see.
  static constexpr int32_t kHandedOn = plan::kNone;

  // The loops run over `shape` in `order`. Views and axes below are in the shape's own order.
  KernelCall(const KernelLowering& context, const Shape& shape, Axes order,
             const Axes& reduced = {});

  const Fusion& fusion() const { return fusion_; }
  void set_method(TermId term, Term::Method method) { fusion_.terms[term].method = method; }

  // `strides` lead along the axes of the shape, from the start of `view`.
  Access access(const View& view, const Shape& strides);
  // How a Gather or a Scatter reaches into `data`.
  Access indexed_access(const View& data, const Primitive& primitive, const Axes& follows,
                        std::span<const TermId> indices);

  TermId add(Term term);
  TermId read(const View& view);
  void write(const View& view, TermId term);
  void write(Access access, TermId term, Combiner combiner);  // At every point of the shape.
  int fill(const View& view);  // The buffer of a result that the generator stores by itself.

  // Makes it a stage of a row pipeline: the loops run over this many rows of one matrix.
  void take_rows(Dim rows);
  std::vector<std::optional<StridedBuffer>> adopt_buffers(const KernelCall& stage);
  // For a kernel with several spaces: takes over the buffers of another call, and gives its fusion
  // with their new numbers.
  Fusion adopt(const KernelCall& part);

  const std::vector<plan::Address>& buffers() const { return call_.buffers; }
  // An empty result may be of any length along its other axes, and must not be walked.
  Dim tasks_of(const GeneratedKernel& kernel) const {
    return kernel.tasks * min(elements_written_, 1);
  }

  void add_step(const GeneratedKernel& kernel, opt::PlanBuilder::Nodes nodes);
  // Adds one of several steps for the same work, unless its condition never holds. Exactly one of
  // their conditions must hold in a run.
  void add_alternative(GeneratedKernel kernel, const Condition& condition,
                       opt::PlanBuilder::Nodes nodes);
  // Goes on after the alternatives of a copy of this call, which has buffers of its own.
  void follow(const KernelCall& copy) { has_alternatives_ = copy.has_alternatives_; }

 private:
  int add_buffer(const View& view, Dim elements_touched);

  const Graph& graph_;
  opt::PlanBuilder& plan_;
  Kernels& kernels_;
  Shape shape_;
  Axes order_;
  Fusion fusion_;
  plan::CallKernel call_;
  std::map<int, Shape> byte_strides_;  // Of the buffers that `access` added.
  Dim bytes_moved_;
  Dim elements_written_;
  bool has_alternatives_ = false;
};

}  // namespace onnxc::codegen
