#include "codegen/gpu/code_generator.h"

#include <fmt/core.h>

#include <utility>

#include "base/support/text.h"
#include "codegen/gpu/generators/known_answers.h"
#include "codegen/gpu/generators/map.h"
#include "codegen/gpu/lower/bundles.h"
#include "codegen/gpu/lower/lowering.h"
#include "codegen/llvm/emit.h"
#include "codegen/lower/listing.h"
#include "runtime/format/gpu_abi.h"

namespace onnxc::codegen::gpu {
namespace {

// Lines that a PTX module has once, however many entries follow.
bool is_preamble(std::string_view line) {
  return line.starts_with(".version") || line.starts_with(".target") ||
         line.starts_with(".address_size") || line.starts_with(".extern");
}

class Generator final : public opt::CodeGenerator {
 public:
  explicit Generator(Target target) : target_(std::move(target)) {}

  bool is_for_gpu() const override { return true; }

  bool supports(const Graph& graph, const Primitive& primitive) const override {
    return can_generate(graph, primitive);
  }

  std::string why_not_flash_attention(const opt::FusedGraph& fused,
                                      const opt::FlashAttention& attention) const override {
    return gpu::why_not_flash_attention(fused, attention, *target_.gpu);
  }

  bool tiles_attention() const override { return true; }

  Axes loop_order(const Primitive& anchor) const override {
    const size_t rank = anchor.type.shape.size();
    return anchor.op() == Op::MatMul ? opt::row_major(rank) : opt::nhwc(rank);
  }

  bool wants_nhwc(const Graph& graph, const Primitive& user) const override {
    return gpu::wants_nhwc(graph, user);
  }

  int64_t pixel_gap(const Type& /*type*/) const override { return 0; }
  void prepare(const opt::FusedGraph& /*fused*/, const opt::ShapeHints& /*hints*/) override {}

  void lower_group(opt::Storage& storage, const opt::FusionGroup& group) override {
    const Lowering lowering = context(storage);
    Nodes nodes;
    KernelCall call = describe_group(lowering, group, nodes);
    if (group.anchor) {
      const Primitive& anchor = lowering.graph.at(*group.anchor);
      if (!lower_window(lowering, anchor, call, nodes))
        lower_contraction(lowering, anchor, call, nodes);
    } else if (group.reduced.empty()) {
      bundles_.add(lowering, {std::move(call), generate_map, std::move(nodes)});
    } else {
      lower_reduction(lowering, call, nodes);
    }
  }

  void lower_attention(opt::Storage& storage, const opt::FlashAttention& attention) override {
    gpu::lower_attention(context(storage), attention);
  }

  void lower_opaque(opt::Storage& storage, ValueId id) override {
    if (storage.fused().graph->at(id).op() == Op::Scatter) {
      lower_scatter(context(storage), id, bundles_);
    } else {
      lower_lines(context(storage), id);
    }
  }

  void lower_copy(opt::Storage& storage, const View& from, const View& to,
                  const Nodes& nodes) override {
    const auto generate_copy = [](const Fusion& fusion, const Gpu& gpu) {
      GeneratedKernel kernel = generate_map(fusion, gpu);
      kernel.name = "copy";
      return kernel;
    };
    const Lowering lowering = context(storage);
    bundles_.add(lowering, {describe_copy(lowering, from, to), generate_copy, nodes});
  }

  std::string print_kernels(const plan::Plan& plan, opt::KernelForm form) const override {
    return form == opt::KernelForm::Assembly ? one_module(plan)
                                             : print_each(kernels_, plan, form, target_);
  }

  void emit(runtime::Executable& executable) const override {
    plan::Plan& plan = executable.plan;
    plan.target = target_.name;
    plan.is_for_gpu = true;
    const std::vector<loop::Function> functions = with_known_answers(plan);
    std::vector<std::string> entries;
    for (size_t i = 0; i < plan.kernels.size(); ++i) {
      const loop::Launch& launch = functions[i].launch;
      check_parameters(launch, plan.kernels[i].name);
      plan.kernels[i].threads = launch.threads;
      plan.kernels[i].shared_bytes = launch.shared_bytes;
      entries.push_back(runtime::gpu_entry_name(plan.kernels[i].name));
    }
    const std::vector<std::string> modules = emit_ptx(functions, entries, target_);
    for (size_t i = 0; i < modules.size(); ++i) {
      plan.kernels[i].code_offset = std::ssize(executable.code);
      const auto text = std::as_bytes(std::span(modules[i].c_str(), modules[i].size() + 1));
      executable.code.insert(executable.code.end(), text.begin(), text.end());
    }
  }

 private:
  Lowering context(opt::Storage& storage) {
    return {{*storage.fused().graph, target_, storage.plan(), storage, kernels_}, *target_.gpu};
  }

  // The kernels, and after them the checks of their matrix instructions, which the plan gains.
  std::vector<loop::Function> with_known_answers(plan::Plan& plan) const {
    std::vector<loop::Function> functions = kernels_.functions;
    for (KnownAnswerKernel& check : known_answers_for(kernels_.functions, *target_.gpu)) {
      plan.known_answers.push_back({check.instruction, static_cast<int32_t>(plan.kernels.size()),
                                    std::move(check.input), std::move(check.expected)});
      plan.kernels.push_back({"known answer of " + check.instruction});
      functions.push_back(std::move(check.function));
    }
    return functions;
  }

  static void check_parameters(const loop::Launch& launch, const std::string& name) {
    const int count = launch.buffers + launch.parameters + runtime::kGpuParameterCount;
    if (count <= runtime::kMaxGpuParameters) return;
    throw Error({.kind = Kind::LimitExceeded,
                 .message = fmt::format("a {} kernel depends on too many dynamic sizes", name),
                 .found = fmt::format("{} parameters", count),
                 .expected = fmt::format("at most {}", runtime::kMaxGpuParameters),
                 .advice = "Fix some sizes with --shape or --dim."});
  }

  // All kernels, as ptxas takes them.
  std::string one_module(plan::Plan plan) const {
    const std::vector<loop::Function> functions = with_known_answers(plan);
    std::vector<std::string> names;
    for (size_t i = 0; i < plan.kernels.size(); ++i) names.push_back(fmt::format("kernel_{}", i));
    const std::vector<std::string> modules = emit_ptx(functions, names, target_);
    std::string preamble;
    std::string entries;
    for (size_t i = 0; i < modules.size(); ++i) {
      const loop::Launch& launch = functions[i].launch;
      entries += fmt::format("\n// {}: {}\n// {} threads, {} bytes of shared memory\n", names[i],
                             plan.kernels[i].name, launch.threads, launch.shared_bytes);
      for (const std::string_view line : split(modules[i], "\n")) {
        if (line.empty() || line.starts_with("//")) continue;
        if (is_preamble(line) && preamble.find(line) != std::string::npos) continue;
        (is_preamble(line) ? preamble : entries) += fmt::format("{}\n", line);
      }
    }
    return preamble + entries;
  }

  Target target_;
  Kernels kernels_;
  Bundles bundles_;
};

}  // namespace

std::unique_ptr<opt::CodeGenerator> make_code_generator(Target target) {
  return std::make_unique<Generator>(std::move(target));
}

}  // namespace onnxc::codegen::gpu
