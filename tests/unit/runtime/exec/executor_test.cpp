#include <gtest/gtest.h>

#include <filesystem>
#include <limits>
#include <map>
#include <set>
#include <thread>

#include "runtime/exec/arena.h"
#include "runtime/exec/executor.h"
#include "runtime/exec/observer.h"
#include "runtime/exec/perf_map.h"
#include "runtime/format/oxc_file.h"
#include "unit/base/support/fixtures.h"
#include "unit/runtime/format/executable_builder.h"

namespace onnxc::runtime {
namespace {

using namespace plan;
using Op = Expression::Op;
using Floats = std::vector<double>;
using Inputs = std::vector<std::optional<RuntimeValue>>;

Tensor floats(const Floats& values) {
  return Tensor::of_floats(DType::F32, {std::ssize(values)}, values);
}
Tensor scalar(DType dtype, int64_t value) { return Tensor::of_integers(dtype, {}, {value}); }
Tensor empty_with(int64_t extent) { return Tensor::zeros(DType::F32, {extent, 0}); }
Port any(DType dtype = DType::F32) { return {.name = "x", .dtype = dtype, .ranked = false}; }

// (from, to): to[i] = from[i] * parameters[0], by way of scratch memory.
int32_t scale(void* const* buffers, const int64_t* parameters, void* scratch, int64_t begin,
              int64_t end, const ImportFunction*) {
  EXPECT_EQ(reinterpret_cast<uintptr_t>(scratch) % kBufferAlignment, 0U);
  volatile float& product = static_cast<float*>(scratch)[kScratchHeaderBytes / 4];
  for (int64_t i = begin; i < end; ++i) {
    product = static_cast<float*>(buffers[0])[i] * static_cast<float>(parameters[0]);
    static_cast<float*>(buffers[1])[i] = product;
  }
  return 0;
}

// (from, to): to[i] = pow(from[i], 2), where from[i] must be an index below 57.
int32_t square_index(void* const* buffers, const int64_t*, void* scratch, int64_t begin,
                     int64_t end, const ImportFunction* imports) {
  for (int64_t i = begin; i < end; ++i) {
    const float x = static_cast<float*>(buffers[0])[i];
    *static_cast<KernelTrap*>(scratch) = {static_cast<int64_t>(x), 57};
    if (x >= 57) return 2;
    static_cast<float*>(buffers[1])[i] = imports[static_cast<int>(Import::Pow)](x, 2);
  }
  return 0;
}

CallKernel call(ExecutableBuilder& b, KernelFunction kernel, BufferId from, BufferId to,
                ExpressionId tasks, int64_t factor = 2) {
  return {.kernel = b.kernel(kernel),
          .buffers = {{from}, {to}},
          .parameters = {b.constant(factor)},
          .tasks = tasks,
          .scratch_bytes = b.constant(128),
          .operations = tasks};
}

// f32[n] -> 30 times as much, through two arena buffers.
Executable chain() {
  ExecutableBuilder b;
  const BufferId x = b.input({.name = "x", .extents = {kNone}});
  const ExpressionId n = b.bind(x, 0);
  const BufferId low = b.arena(n), high = b.arena(n, {low}), y = b.heap(DType::F32, n);
  b.step({call(b, scale, x, low, n, 2)});
  b.step({call(b, scale, low, high, n, 3)});
  b.step({call(b, scale, high, y, n, 5), {}, {y}});
  b.output({y, true, {n}});
  return b.executable;
}

Diagnostic failure(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.diagnostics().front();
  }
  ADD_FAILURE() << "no error";
  return {};
}

struct Loaded : Executor {
  explicit Loaded(const Executable& executable, const Fallback& fallback = {}, int threads = 1)
      : Executor(Program::load(executable, fallback), std::make_shared<ThreadPool>(threads)) {}

  Tensor first(const Inputs& inputs) { return run(inputs).front().tensor(); }
  Diagnostic refusal(const Inputs& inputs) {
    const Diagnostic diagnostic = failure([&] { run(inputs); });
    EXPECT_EQ(diagnostic.stage, Stage::Run);
    return diagnostic;
  }
};

TEST(Executor, FollowsChangingShapesOnAnyNumberOfThreads) {
  for (const int threads : {1, 3}) {
    Loaded executor(chain(), {}, threads);
    for (const size_t size : {3, 3, 3, 0, 300'001, 17, 3}) {
      Floats x(size), y(size);
      for (size_t i = 0; i < size; ++i) y[i] = 30 * (x[i] = i % 1000);
      EXPECT_EQ(executor.first({floats(x)}), floats(y)) << size;
    }
    EXPECT_EQ(executor.arena_bytes(), 2 * 1'200'064);
  }
}

// (from, to): reads from[i + parameters[0]].
int32_t shift(void* const* buffers, const int64_t* parameters, void*, int64_t begin, int64_t end,
              const ImportFunction*) {
  for (int64_t i = begin; i < end; ++i)
    static_cast<float*>(buffers[1])[i] = static_cast<float*>(buffers[0])[i + parameters[0]];
  return 0;
}

TEST(ExecutorDeathTest, GuardPagesCatchOneElementOnEitherSide) {
  const auto run_guarded = [](int64_t distance) {
    ExecutableBuilder b;
    const BufferId x = b.input({.name = "x", .extents = {kNone}});
    const ExpressionId n = b.bind(x, 0);
    const BufferId y = b.heap(DType::F32, n);
    b.step({call(b, shift, x, y, n, distance), {}, {y}});
    b.output({y, true, {n}});
    ::setenv("ONNXC_GUARD_PAGES", "1", 1);
    ::_exit(Loaded(b.executable).first({floats({1, 2, 3})}) == floats({1, 2, 3}) ? 0 : 2);
  };
  const auto crashed = [](int status) { return !testing::ExitedWithCode(2)(status); };
  EXPECT_EXIT(run_guarded(0), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(run_guarded(1), crashed, "");
  EXPECT_EXIT(run_guarded(-1), crashed, "");
}

TEST(Executor, ManyShareOneProgramAndOnePool) {
  const auto program = Program::load(chain(), {});
  const auto pool = std::make_shared<ThreadPool>(2);
  std::vector<std::jthread> callers;
  for (const double value : {1, 2, 3}) {
    callers.emplace_back([&, value] {
      Executor executor(program, pool);
      const Tensor expected = floats(Floats(150'000, 30 * value));
      const Inputs inputs = {floats(Floats(150'000, value))};
      for (int i = 0; i < 10; ++i) EXPECT_EQ(executor.run(inputs)[0].tensor(), expected);
    });
  }
}

TEST(Executor, ComputesExpressionsWhenAnySymbolChanges) {
  ExecutableBuilder b;
  const ExpressionId p = b.bind(b.input(any(DType::I64)), kNone);
  const ExpressionId q = b.bind(b.input(any(DType::I64)), kNone);
  WriteDims write{b.heap(DType::I64, b.constant(6))};
  for (const Op op : {Op::Add, Op::Multiply, Op::FloorDivide, Op::Min, Op::Max, Op::Broadcast})
    write.elements.push_back(b.apply(op, p, q));
  b.step({write, {}, {write.buffer}});
  b.output({write.buffer});
  Loaded executor(b.executable);
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  const std::pair<Extents, Extents> cases[] = {
      {{0, 0}, {0, 0, 0, 0, 0, 0}},
      {{-7, 2}, {-5, -14, -4, -7, 2, -7}},
      {{1, 2}, {3, 2, 0, 1, 2, 2}},
      {{1, 0}, {1, 0, 0, 0, 1, 0}},
      {{kMax, 2}, {kMax, kMax, kMax / 2, 2, kMax, kMax}},
  };
  for (const auto& [given, expected] : cases) {
    const Inputs inputs = {scalar(DType::I64, given[0]), scalar(DType::I64, given[1])};
    for (int i = 0; i < 3; ++i) EXPECT_EQ(executor.first(inputs).to_integers(), expected);
  }
}

TEST(Executor, WritesDimensionsAsNarrowerTypes) {
  for (const auto& [dtype, expected] :
       {std::pair{DType::Bool, Extents{1, 0, 1}}, std::pair{DType::I16, Extents{256, 0, -3}}}) {
    ExecutableBuilder b;
    const BufferId y = b.heap(dtype, b.constant(3));
    b.step({WriteDims{y, {b.constant(256), b.constant(0), b.constant(-3)}}, {}, {y}});
    b.output({y});
    EXPECT_EQ(Loaded(b.executable).first({}), Tensor::of_integers(dtype, {3}, expected));
  }
}

TEST(Executor, ChecksInputsAgainstTheirPorts) {
  const Port executable{.name = "in", .declared = "f32[n,3]", .extents = {kNone, 3}};
  const Port list{.name = "in", .containers = {Container::Sequence}, .extents = {1}};
  const Port map{.name = "in", .containers = {Container::Map}, .key = DType::String};
  const std::tuple<Port, std::optional<RuntimeValue>, std::string> cases[] = {
      {executable, std::nullopt, "is missing"},
      {executable, Tensor::zeros(DType::F64, {2, 3}), "f64, not f32"},
      {executable, Tensor::zeros(DType::F32, {3}), "rank is 1, not 2"},
      {executable, Tensor::zeros(DType::F32, {3, 4}), "dimension 1 is 4, not 3"},
      {executable, RuntimeValue::sequence({}), "not a tensor"},
      {list, floats({1}), "not a sequence"},
      {list, RuntimeValue::sequence({floats({1}), floats({1, 2})}), "item 1, dimension 0 is 2"},
      {map, RuntimeValue::map(Tensor::zeros(DType::I64, {1}), floats({1})), "maps i64 to f32"},
  };
  for (const auto& [port, given, cause] : cases) {
    ExecutableBuilder b;
    b.output({b.input(port)});
    Loaded executor(b.executable);
    const Diagnostic refusal = executor.refusal({given});
    EXPECT_EQ(refusal.kind, Kind::BadInput);
    EXPECT_EQ(refusal.expected, port.declared);
    EXPECT_NE(refusal.message.find("input 'in'"), std::string::npos);
    EXPECT_NE(refusal.message.find(cause), std::string::npos) << refusal.message;
    EXPECT_EQ(executor.refusal({}).kind, Kind::BadInput);
  }
}

TEST(Executor, StandsInForInputsThatMayBeLeftOut) {
  ExecutableBuilder b;
  b.output(
      {b.input({.extents = {2}, .optional = true, .default_value = b.weight(floats({4, 5}))})});
  b.output({b.input({.containers = {Container::Optional}, .extents = {1}})});
  Loaded executor(b.executable);
  std::vector<RuntimeValue> outputs = executor.run(Inputs(2));
  EXPECT_EQ(outputs[0].tensor(), floats({4, 5}));
  EXPECT_TRUE(outputs[1].is(Container::Optional) && outputs[1].items().empty());
  outputs = executor.run(Inputs{floats({1, 2}), floats({3})});
  EXPECT_EQ(outputs[0].tensor(), floats({1, 2}));
  EXPECT_EQ(outputs[1].items()[0].tensor(), floats({3}));
}

TEST(Executor, OutputsOutliveTheInputsAndTheProgram) {
  ExecutableBuilder b;
  const Tensor nibbles = Tensor::of_integers(DType::I4, {3, 1}, {1, -2, 3});
  b.weight(floats(Floats(400'000, 1)));
  b.output(b.weight(nibbles));
  b.output({b.input(any())});
  b.output({b.input({.containers = {Container::Sequence}, .ranked = false})});
  const std::string path = testing::TempDir() + std::to_string(getpid()) + ".oxc";
  write_program(b.executable, path);
  for (const bool from_file : {false, true}) {
    float value = 7;
    const Tensor borrowed = Tensor::borrow(DType::F32, {1}, &value, nullptr);
    const std::vector<RuntimeValue> outputs =
        Executor(
            from_file ? Program::load(read_program(path), {}) : Program::load(b.executable, {}),
            nullptr)
            .run(Inputs{borrowed, RuntimeValue::sequence({borrowed})});
    value = 8;
    EXPECT_EQ(outputs[0].tensor(), nibbles);
    EXPECT_EQ(outputs[1].tensor(), floats({7}));
    EXPECT_EQ(outputs[2].items()[0].tensor(), floats({7}));
  }
  std::filesystem::remove(path);
}

TEST(Executor, FailuresNameTheirNodeAndLeaveItUsable) {
  ExecutableBuilder b;
  const BufferId x = b.input(any());
  const ExpressionId n = b.bind(x, 0);
  const ExpressionId slack = b.apply(Op::Add, n, b.constant(-2));
  b.step({CheckGuard{slack, Kind::ShapeMismatch, {"only ", " of 2"}, {n}}, {b.node("guarded")}});
  const BufferId y = b.heap(DType::F32, n);
  CallKernel lookup = call(b, square_index, x, y, n);
  lookup.index_checks = {kNone, b.node("lookup")};
  b.step({lookup, {b.node("fused")}, {y}});
  b.output({y});
  Loaded executor(b.executable);

  Diagnostic refusal = executor.refusal({floats({1})});
  EXPECT_EQ(refusal.kind, Kind::ShapeMismatch);
  EXPECT_EQ(refusal.message, "only 1 of 2");
  EXPECT_EQ(refusal.node.name, "guarded");

  const auto owner = std::make_shared<std::array<float, 2>>(std::array<float, 2>{1, 30522});
  refusal = executor.refusal({Tensor::borrow(DType::F32, {2}, owner->data(), owner)});
  EXPECT_EQ(refusal.kind, Kind::IndexOutOfRange);
  EXPECT_EQ(refusal.message, "index 30522 is out of range for an axis of 57 elements");
  EXPECT_EQ(refusal.expected, "-57 to 56");
  EXPECT_EQ(refusal.node.name, "lookup");
  EXPECT_EQ(owner.use_count(), 1);

  EXPECT_EQ(executor.first({floats({3, 4})}), floats({9, 16}));
}

TEST(Executor, RefusesArenasThatCannotExist) {
  ExecutableBuilder b;
  const BufferId x = b.input(any());
  const ExpressionId elements = b.apply(Op::Add, b.bind(x, 0), b.constant(-1));
  const BufferId small = b.arena(b.constant(1)), large = b.arena(elements, {small});
  b.step({call(b, scale, x, small, b.constant(0)), {b.node("modest")}});
  b.step({call(b, scale, small, large, b.constant(0)), {b.node("greedy")}});
  b.output({x});
  Loaded executor(b.executable);
  const std::tuple<int64_t, Kind, std::string> cases[] = {
      {0, Kind::InvalidValue, "-1"},
      {(int64_t{1} << 50) + 1, Kind::OutOfMemory, "4503599627370560 bytes"},
      {int64_t{1} << 62, Kind::LimitExceeded, "overflows"},
  };
  for (const auto& [extent, kind, text] : cases) {
    const Diagnostic refusal = executor.refusal({empty_with(extent)});
    EXPECT_EQ(refusal.kind, kind);
    EXPECT_EQ(refusal.node.name, "greedy");
    EXPECT_NE(refusal.message.find(text), std::string::npos) << refusal.message;
    EXPECT_EQ(executor.first({empty_with(5)}), empty_with(5));
  }
}

TEST(Executor, AnUntakenBranchReservesNothing) {
  ExecutableBuilder b;
  const BufferId condition = b.input(any(DType::Bool)), x = b.input(any());
  const ExpressionId two = b.constant(2);
  const RegionId yes = b.region(), no = b.region();
  const BufferId doubled = b.arena(two, {}, yes), inner = b.heap(DType::F32, two), y = b.heap();
  b.step({call(b, scale, x, doubled, two)}, yes);
  b.step({call(b, scale, doubled, inner, two), {}, {inner}}, yes);
  b.plan.regions[yes].results = {{inner, true, {b.constant(1), two}}};
  b.plan.regions[no].results = {{x}};
  b.step({Branch{{condition}, yes, no, {y}}});
  b.output({y});
  b.output({x});  // Still there after a region has given it as a result.
  Loaded executor(b.executable);
  EXPECT_EQ(executor.first({scalar(DType::Bool, 0), floats({1, 2})}), floats({1, 2}));
  EXPECT_EQ(executor.arena_bytes(), 0);
  EXPECT_EQ(executor.first({scalar(DType::Bool, 1), floats({1, 2})}),
            floats({4, 8}).reshaped({1, 2}));
  EXPECT_EQ(executor.arena_bytes(), 64);
  EXPECT_EQ(constant_arena_bytes(b.plan), 64);
  EXPECT_EQ(constant_arena_bytes(chain().plan), std::nullopt);
}

// Doubles its carried value and stacks each result, going on while the iteration is not 2.
TEST(Executor, RepeatsCarriesAndStacks) {
  ExecutableBuilder b;
  const BufferId limit = b.input(any(DType::I64)), go = b.input(any(DType::Bool));
  const BufferId x = b.input(any());
  const ExpressionId one = b.constant(1), two = b.constant(2);
  const RegionId body = b.region();
  const BufferId iteration = b.heap(DType::I64), carried = b.heap();
  const BufferId again = b.heap(DType::Bool, one), next = b.heap(DType::F32, two);
  const ExpressionId left = b.apply(Op::Add, b.bind(iteration, kNone, body), b.constant(-2));
  b.step({WriteDims{again, {left}}, {}, {again}}, body);
  b.step({call(b, scale, carried, next, two), {}, {next}}, body);
  b.plan.regions[body].inputs = {iteration, carried};
  b.plan.regions[body].results = {{again, true}, {next}, {next}, {next}};
  const BufferId last = b.heap(), all = b.heap();
  const Loop::Stack stack{DType::F32, {b.constant(0), two}};
  b.step({Loop{{limit}, {go}, {{x}}, body, {stack, stack}, {last, kNone, all}}});
  b.output({last});
  b.output({all});
  Loaded executor(b.executable);
  const std::tuple<int64_t, bool, Floats, Floats> cases[] = {
      {2, true, {4, 12}, {2, 6, 4, 12}},
      {9, true, {8, 24}, {2, 6, 4, 12, 8, 24}},
      {-1, true, {1, 3}, {}},
      {9, false, {1, 3}, {}},
  };
  for (const auto& [iterations, start, final_value, stacked] : cases) {
    const std::vector<RuntimeValue> outputs = executor.run(
        Inputs{scalar(DType::I64, iterations), scalar(DType::Bool, start), floats({1, 3})});
    EXPECT_EQ(outputs[0].tensor(), floats(final_value));
    EXPECT_EQ(outputs[1].tensor(), floats(stacked).reshaped({std::ssize(stacked) / 2, 2}));
  }
}

// Stacks f32[first + growth * iteration], cut from a ramp, and swaps two carried values.
Executable ramps() {
  ExecutableBuilder b;
  const BufferId limit = b.input(any(DType::I64)), go = b.input(any(DType::Bool));
  const ExpressionId first = b.bind(b.input(any(DType::I64)), kNone);
  const ExpressionId growth = b.bind(b.input(any(DType::I64)), kNone);
  const BufferId x = b.input(any()), y = b.input(any());
  const RegionId body = b.region();
  const BufferId iteration = b.heap(DType::I64), p = b.heap(), q = b.heap();
  const ExpressionId t = b.bind(iteration, kNone, body);
  const ExpressionId n = b.apply(Op::Add, first, b.apply(Op::Multiply, growth, t));
  const BufferId between = b.arena(n, {}, body), item = b.heap(DType::F32, n);
  b.step({call(b, scale, p, between, n, 1)}, body);
  CallKernel times_iteration = call(b, scale, between, item, n);
  times_iteration.parameters = {t};
  b.step({times_iteration, {}, {item}}, body);
  b.plan.regions[body].inputs = {iteration, p, q};
  b.plan.regions[body].results = {{go}, {q}, {p}, {item}, {iteration}};
  const BufferId items = b.heap(), iterations = b.heap();
  const Loop::Stack stack{DType::F32, {b.constant(0)}};
  b.step(
      {Loop{{limit}, {go}, {{x}, {y}}, body, {stack, stack}, {kNone, kNone, items, iterations}}});
  b.output({items});
  b.output({iterations});
  return b.executable;
}

Inputs ramp_inputs(int64_t iterations, int64_t first, int64_t growth) {
  return {scalar(DType::I64, iterations), scalar(DType::Bool, 1),    scalar(DType::I64, first),
          scalar(DType::I64, growth),     floats(Floats(20'000, 1)), floats(Floats(20'000, -1))};
}

TEST(Executor, StacksAnyNumberOfItemsOfAnySize) {
  Loaded executor(ramps());
  for (const auto& [iterations, size] :
       {std::pair{1, 1}, {700, 300}, {5, 0}, {11, 20'000}, {3, 2}}) {
    Floats items;
    Extents numbers;
    for (int iteration = 0; iteration < iterations; ++iteration) {
      items.insert(items.end(), size, iteration % 2 == 0 ? iteration : -iteration);
      numbers.push_back(iteration);
    }
    const std::vector<RuntimeValue> outputs = executor.run(ramp_inputs(iterations, size, 0));
    EXPECT_EQ(outputs[0].tensor(), floats(items).reshaped({iterations, size})) << iterations;
    EXPECT_EQ(outputs[1].tensor(), Tensor::of_integers(DType::I64, {iterations}, numbers));
  }
}

TEST(Executor, RefusesToStackItemsThatDiffer) {
  Loaded executor(ramps());
  const Diagnostic refusal = executor.refusal(ramp_inputs(2, 1, 5000));
  EXPECT_EQ(refusal.kind, Kind::ShapeMismatch);
  EXPECT_EQ(refusal.found, "f32[5001]");
  EXPECT_EQ(executor.arena_bytes(), 20'032);  // It followed the iteration.
  EXPECT_EQ(executor.first(ramp_inputs(2, 1, 0)), floats({0, -1}).reshaped({2, 1}));
}

TEST(Executor, OutputsThatAreKeptAreNeverReused) {
  Loaded executor(chain());
  std::vector<Tensor> kept;
  for (int i = 0; i < 8; ++i) {
    executor.first({floats({-1})});
    kept.push_back(executor.first({floats({1.0 * i})}));
  }
  for (int i = 0; i < 8; ++i) EXPECT_EQ(kept[i], floats({30.0 * i}));
}

TEST(Executor, HandsEvaluateStepsToTheFallback) {
  ExecutableBuilder b;
  const BufferId x = b.input(any()), y = b.heap();
  b.step({Evaluate{"text", "why", {b.bind(x, 0)}, {{x}}, {y}}, {b.node("odd")}, {}, {x}});
  b.output({y});
  const auto evaluate = [](const Evaluate& step) -> StepFunction {
    EXPECT_EQ(step.graph, "text");
    return
        [](std::span<const RuntimeValue> inputs, const RunContext&) -> std::vector<RuntimeValue> {
          if (inputs[1].tensor().size() == 0) throw std::bad_alloc();
          EXPECT_EQ(inputs[0].tensor(), scalar(DType::I64, 1));
          static constexpr std::array<char, 8> kBytes alignas(4) = {0, 0, 0, '\x80', '\x3f'};
          return {Tensor::borrow(DType::F32, {1}, &kBytes[1], std::make_shared<int>())};
        };
  };
  Loaded executor(b.executable, {evaluate});
  const Tensor result = executor.first({floats({5})});
  EXPECT_TRUE(result.is_aligned());
  EXPECT_EQ(result, floats({1}));
  const Diagnostic refusal = executor.refusal({floats({})});
  EXPECT_EQ(refusal.kind, Kind::OutOfMemory);
  EXPECT_EQ(refusal.node.name, "odd");
  EXPECT_EQ(failure([&] { Program::load(b.executable, {}); }).node.name, "odd");
}

TEST(Executor, CallsLibraryKernelsWithItsContext) {
  ExecutableBuilder b;
  const BufferId y = b.heap(DType::String);
  b.plan.buffers.push_back({.place = Buffer::Place::Weights,
                            .dtype = DType::String,
                            .elements = b.constant(2),
                            .strings = {"a", "b"}});
  b.step({CallLibrary{"second", {}, {{y + 1}}, {kNone, y}}, {b.node("odd")}});
  b.output({y});
  const auto pool = std::make_shared<ThreadPool>(1);
  const auto streams = std::make_shared<RandomStreams>();
  const Deadline deadline(0);
  const auto find = [&](const CallLibrary&) -> StepFunction {
    return [&](std::span<const RuntimeValue> operands, const RunContext& context) {
      EXPECT_EQ(context.pool, pool.get());
      EXPECT_EQ(context.streams, streams.get());
      EXPECT_EQ(context.cancellation, &deadline);
      return std::vector<RuntimeValue>{floats({1}), operands[0], floats({3})};
    };
  };
  // The output is the constant itself, and outlives the program.
  const auto outputs =
      Executor(Program::load(b.executable, {.call_library = find}), pool, streams).run({});
  EXPECT_EQ(outputs[0].tensor(), Tensor::of_strings({2}, {"a", "b"}));
  const Diagnostic refusal = failure([&] { Program::load(b.executable, {}); });
  EXPECT_EQ(refusal.node.name, "odd");
  EXPECT_TRUE(refusal.message.ends_with("library kernel second")) << refusal.message;
}

TEST(Profiler, SeesOnlyTheRunsThatItIsGiven) {
  Loaded executor(chain());
  Profiler profiler;
  executor.first({floats({1})});
  executor.run(Inputs{floats({1, 2})}, nullptr, &profiler);
  executor.run(Inputs{floats({1, 2, 3})}, nullptr, &profiler);
  executor.first({floats({1})});
  const std::vector<StepProfile> profile = profiler.steps();
  ASSERT_EQ(profile.size(), 4U);
  EXPECT_TRUE(std::holds_alternative<BindSymbol>(profile[0].step->action));
  EXPECT_EQ(profile[3].calls, 2);
  EXPECT_EQ(profile[3].operations, 5);
  EXPECT_LE(2 * profile[3].fastest_call_seconds, profile[3].seconds);
}

TEST(Timeline, PutsEachThreadsPartsWithinTheirStep) {
  Loaded executor(chain(), {}, 2);
  Timeline timeline(2);
  executor.run(Inputs{floats(Floats(200'000))}, nullptr, &timeline);
  std::map<const Step*, TraceEvent> steps;
  std::set<const Step*> shared;
  for (const TraceEvent& event : timeline.events()) {
    const TraceEvent& whole = steps.try_emplace(event.step, event).first->second;
    EXPECT_EQ(whole.thread, TraceEvent::kWholeStep);
    EXPECT_LE(whole.begin_seconds, event.begin_seconds);
    EXPECT_LE(event.end_seconds, whole.end_seconds + 1e-9);
    if (event.thread != TraceEvent::kWholeStep) shared.insert(event.step);
  }
  EXPECT_EQ(steps.size(), 4U);
  EXPECT_EQ(shared.size(), 3U);
}

TEST(PerfMap, ReplacesALinkAndKeepsEachNameOnItsLine) {
  ExecutableBuilder b;
  const BufferId x = b.input(any());
  b.step({call(b, scale, x, x, b.constant(0)), {b.node("two\nlines")}});
  b.output({x});
  const auto program = Program::load(b.executable, {});
  const ScratchFolder folder;
  const std::string precious = folder.write("precious", "as it was");
  const std::string path = folder.link("perf.map", precious);
  write_perf_map(*program, path);
  EXPECT_EQ(try_read_file(precious), "as it was");
  namespace fs = std::filesystem;
  EXPECT_EQ(fs::symlink_status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  const std::string text = try_read_file(path).value();
  EXPECT_EQ(text.find('\n'), text.size() - 1);
  EXPECT_EQ(std::stoull(text, nullptr, 16), reinterpret_cast<uintptr_t>(program->code().data()));
  EXPECT_TRUE(refuses([&] { write_perf_map(*program, folder / "no/map"); }, Kind::WriteFailed, {}));
}

TEST(Program, NamesTheCpuFeaturesThatAreMissing) {
  Executable executable = chain();
  executable.plan.cpu_features = {"warp", "flux"};
  const Diagnostic refusal = failure([&] { Program::load(executable, {}); });
  EXPECT_EQ(refusal.kind, Kind::UnsupportedCpu);
  EXPECT_EQ(refusal.stage, Stage::Load);
  EXPECT_NE(refusal.message.find("warp, flux"), std::string::npos);
}

TEST(Program, DropsItsRecipesAndRunsWithoutItsFile) {
  Executable executable = chain();
  const auto source = std::make_shared<int>();
  executable.weights.push_back({0, 0, [source](std::span<std::byte>) {}});
  const std::string path = testing::TempDir() + std::to_string(getpid()) + ".oxc";
  write_program(executable, path);
  const auto filled = Program::load(std::move(executable), {});
  EXPECT_EQ(source.use_count(), 1);
  Executor executor(Program::load(read_program(path), {}), nullptr);
  std::filesystem::remove(path);
  EXPECT_EQ(executor.run(Inputs{floats({1, 2})})[0].tensor(), floats({30, 60}));
}

}  // namespace
}  // namespace onnxc::runtime
