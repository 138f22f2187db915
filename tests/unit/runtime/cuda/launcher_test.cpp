// What a run asks of the driver: copies, waits, graphs and memory.
#include <numeric>
#include <thread>

#include "runtime/cuda/queue.h"
#include "unit/runtime/cuda/on_double.h"

namespace onnxc::runtime {
namespace {

using Launcher = OnDouble;

std::string run_chain(const api::Session& session, int64_t rows) {
  return show(session.run(Inputs{chain_input(rows)}));
}

TEST_F(Launcher, LoadingAProgramCallsNoDriver) {
  EXPECT_EQ(counted("calls", [] { load_text(kChain); }), 0);
}

TEST_F(Launcher, AProgramForTheCpuCallsNoDriver) {
  const auto program = api::load_program(api::compile(parse_graph(kChain), {}).executable);
  EXPECT_EQ(counted("calls", [&] { EXPECT_EQ(run_chain({program, {}}, 3), chain_output(3)); }), 0);
}

TEST_F(Launcher, WeightsAreCopiedOnceForEachCard) {
  const auto program = load_text(kChain);
  const auto copied_by_session = [&](int card) {
    return counted("bytes.host_to_device", [&] { api::Session(program, {.gpu = card}); });
  };
  EXPECT_EQ(copied_by_session(0), 16);
  EXPECT_EQ(copied_by_session(0), 0);
  EXPECT_EQ(copied_by_session(1), 16);
  const api::Session session(program, {.gpu = 1});
  EXPECT_EQ(
      counted("bytes.host_to_device", [&] { EXPECT_EQ(run_chain(session, 9), chain_output(9)); }),
      9 * 16);
}

TEST_F(Launcher, AVariantSharesTheWeightsOnTheCard) {
  auto first = load_text(kChain);
  api::Session(first, {});  // NOLINT(bugprone-unused-raii): it loads the program onto the card.
  const auto variant = Program::share_weights(load_text(kChain), {&first, 1}, {});
  std::optional<api::Session> session;
  EXPECT_EQ(counted("bytes.host_to_device", [&] { session.emplace(variant, api::RunOptions()); }),
            0);
  first.reset();
  EXPECT_EQ(run_chain(*session, 2), chain_output(2));
}

TEST_F(Launcher, TheSecondRunMakesAGraphThatOtherShapesReplay) {
  const api::Session session(load_text(kChain), {});
  EXPECT_EQ(run_chain(session, 40), chain_output(40));
  EXPECT_EQ(count("graph_launches"), 0);
  const int64_t direct_launches = count("calls.cuLaunchKernel");
  for (const int rows : {40, 5, 300, 41}) EXPECT_EQ(run_chain(session, rows), chain_output(rows));
  EXPECT_EQ(count("graph_launches"), 4);
  EXPECT_EQ(count("calls.cuGraphInstantiateWithFlags"), 1);
  EXPECT_EQ(count("calls.cuLaunchKernel"), direct_launches);
}

TEST_F(Launcher, ARepeatedRunAllocatesAndPatchesNothingAndWaitsOnce) {
  const api::Session session(load_text(kChain), {});
  const auto run = [&] { run_chain(session, 40); };
  run();
  run();
  EXPECT_EQ(counted("calls.cuMemAlloc", run), 0);
  EXPECT_EQ(counted("calls.cuGraphExecKernelNodeSetParams", run), 0);
  EXPECT_EQ(waits_of(run), 1);
}

TEST_F(Launcher, CopiesLargerThanTheStagingArriveWhole) {
  const api::Session session(load_text("x = input u8[n]; return x"), {});
  std::mt19937 random(1);
  const Tensor x = random_tensor(DType::U8, {(3 * cuda::Staging::kSlabBytes) + 5}, random);
  OutputsOnGpu stay;
  const std::vector<RuntimeValue> there = session.run(Inputs{x}, &stay);
  ASSERT_TRUE(there[0].tensor().is_on_device());
  EXPECT_TRUE(session.run(Inputs{there[0]})[0].tensor() == x);
}

TEST_F(Launcher, SmallCopiesOfEverySizeTouchNothingElse) {
  const cuda::Current current(cuda::Card::get(0));
  cuda::Queue queue(cuda::Card::get(0));
  std::vector<uint8_t> numbers(80);
  std::iota(numbers.begin(), numbers.end(), 130);
  for (const int bytes : {1, 7, 8, 9, 31, 60, 64, 65}) {
    Tensor first = cuda::allocate(DType::U8, {80}, 0);
    Tensor second = cuda::allocate(DType::U8, {80}, 0);
    queue.begin(cuda::Stream::Default, true);
    queue.upload(first.mutable_bytes(), reinterpret_cast<std::byte*>(numbers.data()), bytes);
    queue.copy(second.mutable_bytes(), first.bytes(), bytes);
    EXPECT_FALSE(queue.wait());
    queue.end();
    std::vector<int64_t> expected(numbers.begin(), numbers.begin() + bytes);
    expected.resize(80);
    EXPECT_EQ(cuda::to_host(first).to_integers(), expected);
    EXPECT_EQ(cuda::to_host(second).to_integers(), expected);
  }
}

// The double would take hours over such a grid, so the launches are only recorded.
TEST_F(Launcher, AGridThatIsTooLargeIsSplit) {
  const cuda::Card& card = cuda::Card::get(0);
  const cuda::Current current(card);
  struct Seen {
    unsigned blocks;
    int64_t first_block;
    bool operator==(const Seen&) const = default;
  };
  static std::vector<Seen> seen;
  seen.clear();
  cuda::Driver recording = card.driver;
  recording.launch.attempt = [](cuda::api::Function*, unsigned blocks, unsigned, unsigned, unsigned,
                                unsigned, unsigned, unsigned, cuda::Stream, void** arguments,
                                void**) {
    seen.push_back(
        {blocks, *static_cast<int64_t*>(arguments[static_cast<int>(GpuParameter::FirstBlock)])});
    return cuda::api::Result::Success;
  };
  const cuda::Card recorded = {recording, card.number, card.description, card.context};
  cuda::Queue queue(recorded);
  const cuda::Kernel kernel = {.threads = 32};
  queue.begin(cuda::Stream::Default, false);
  queue.launch({kernel, kMaxGrid + 5, {}});
  EXPECT_FALSE(queue.wait());
  queue.end();
  EXPECT_TRUE((seen == std::vector<Seen>{{kMaxGrid, 0}, {5, kMaxGrid}}));
}

constexpr const char* kCountedLoop = R"(
  x = input f32[t,20]; h = input f32[20]; yes = constant bool[] 1; trips = dims_as_value [t] : i64[]
  (last, all) = loop trips yes h {
    i = input i64[]; before = input f32[20]
    at = reshape i [1,1]; picked = gather x at [-1,1] [1,20]; row = reshape picked [20]
    after = add before row
    return yes, after, after
  }
  return last, all)";

std::vector<RuntimeValue> loop_inputs(int trips) {
  return random_inputs(*parse_graph(kCountedLoop), {{"t", trips}});
}

TEST_F(Launcher, ACountedLoopWaitsOnceAndCopiesOnlyItsPorts) {
  const api::Session session(load_text(kCountedLoop), {});
  for (const int trips : {9, 9, 1, 0}) {
    const std::vector<RuntimeValue> inputs = loop_inputs(trips);
    const int64_t before = count("bytes.host_to_device");
    std::vector<RuntimeValue> outputs;
    EXPECT_EQ(waits_of([&] { outputs = session.run(Inputs(inputs.begin(), inputs.end())); }), 1);
    EXPECT_LE(count("bytes.host_to_device") - before, (trips + 1) * 80);
    EXPECT_TRUE(all_close(outputs, evaluate_text(kCountedLoop, inputs)));
  }
  EXPECT_GE(count("graph_launches"), 1);
}

TEST_F(Launcher, GraphsAreBounded) {
  const api::Session session(load_text(kCountedLoop), {});
  constexpr int kMost = cuda::GraphCache::kMostSequences;
  for (int trips = 2; trips < kMost + 8; ++trips) {
    const std::vector<RuntimeValue> inputs = loop_inputs(trips);
    for (int run = 0; run < 2; ++run) session.run(Inputs(inputs.begin(), inputs.end()));
  }
  EXPECT_GT(count("calls.cuGraphInstantiateWithFlags"), kMost);
  EXPECT_EQ(count("live.executables") - live_at_start.at("executables"), kMost);
}

TEST_F(Launcher, HostStepsAndControlFlowGiveWhatTheEvaluatorGives) {
  const std::vector<std::pair<std::string, std::vector<Literals>>> cases = {
      {R"(x = input f32[n]; m = negate x; t = library_call m "nonzero" []
          found = result t 0 : i64[1,k]; at = reshape found [k]; kept = gather m at [-1] [k]
          return kept, m)",
       {{"f32[4] [0,5,0,7]"}, {"f32[2] [0,0]"}}},
      {R"(x = input f32[n]; at = input i64[]; a = negate x; b = add x x
          t = library_call a b "sequence_construct" []; list = result t 0 : sequence<f32[?]>
          u = library_call list at "sequence_at" []; item = result u 0 : f32[k]
          y = multiply item item; return y, list)",
       {{"f32[2] [1,2]", "i64[] 1"}}},
      {R"(c = input bool[]; x = input f32[n]; k = constant f32[2] [5,6]
          (y, z) = if c { a = abs x; return a, k } { return x, x }
          s = negate z; return y, s, k)",
       {{"bool[] 1", "f32[3] [1,-2,3]"}, {"bool[] 0", "f32[3] [1,-2,3]"}}},
      // Stacks that may be empty, of constants too, go on to kernels.
      {R"(trips = input i64[]; x = input f32[n]; yes = constant bool[] 1; k = constant f32[2] [5,6]
          m = negate x
          (y, z, all, ks) = loop trips yes m k {
            i = input i64[]; v = input f32[n]; u = input f32[2]; w = add v v; t = add u u
            return yes, w, t, w, k
          }
          a = abs y; b = abs all; c = negate ks; return a, b, c, z)",
       {{"i64[] 2", "f32[2] [1,2]"}, {"i64[] 0", "f32[2] [1,2]"}, {"i64[] 2", "f32[0] []"}}},
      // The condition is a kernel's, and the stack begins on the host and goes on on the device.
      {R"(x = input f32[]; most = constant i64[] 9; yes = constant bool[] 1; limit = constant f32[] 20
          (y, all) = loop most yes x {
            i = input i64[]; v = input f32[]; w = add v v; on = less w limit; return on, w, v
          }
          return y, all)",
       {{"f32[] 1"}, {"f32[] 50"}}},
      {R"(trips = input i64[]; x = input u8[n]; yes = constant bool[] 1
          (y, sizes, firsts) = loop trips yes x {
            i = input i64[]; v = input u8[k]; a = add v v; both = concat v a 0
            size = dims_as_value [k,k] : i64[2]; first = slice a [0] [1] [1]
            return yes, both, size, first
          }
          return y, sizes, firsts)",
       {{"i64[] 3", "u8[3] [1,2,3]"}, {"i64[] 0", "u8[1] 1"}}}};
  for (const auto& [text, runs] : cases) {
    const api::Session session(load_text(text), {});
    for (const Literals& given : runs) {
      const std::string expected = show(evaluate_text(text, literals(given)));
      EXPECT_EQ(show(session.run(on_host(given))), expected) << text;
      Inputs there;
      for (const std::string& input : given) there.emplace_back(on_card(input));
      OutputsOnGpu stay;
      EXPECT_EQ(show_anywhere(session.run(there, &stay)), expected) << text;
    }
  }
}

TEST_F(Launcher, SeveralThreadsShareOneProgram) {
  const api::Session session(load_text(kChain), {});
  const int64_t modules = count("live.modules");
  std::vector<std::jthread> threads;
  for (int rows = 5; rows < 9; ++rows) {
    threads.emplace_back([&session, rows, expected = chain_output(rows)] {
      for (int run = 0; run < 10; ++run) EXPECT_EQ(run_chain(session, rows), expected);
    });
  }
  threads.clear();
  EXPECT_EQ(count("live.modules"), modules);
}

TEST_F(Launcher, ItLeavesTheCallersContextCurrent) {
  const cuda::Current other(cuda::Card::get(1));
  EXPECT_EQ(run_chain({load_text(kChain), {}}, 3), chain_output(3));
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  EXPECT_EQ(static_cast<void*>(current), cuda::Card::get(1).context);
}

TEST_F(Launcher, AProfileTimesEachLaunchByEvents) {
  const api::Session session(load_text(kChain), {});
  Profiler profiler;
  session.run(Inputs{chain_input(30)}, nullptr, &profiler);
  int launches = 0;
  for (const StepProfile& step : profiler.steps())
    launches += std::holds_alternative<plan::CallKernel>(step.step->action) ? 1 : 0;
  EXPECT_EQ(launches, count("launches"));
  EXPECT_EQ(launches, count("calls.cuEventElapsedTime"));
}

TEST_F(Launcher, AResultObserverSeesWhatKernelsLeave) {
  api::Compilation made =
      api::compile(parse_graph("x = input f32[n]; a = negate x; y = scan a add 0; return y"),
                   {.target = named_target("sm_90")}, {.note_places = true});
  const api::Session session(api::load_program(std::move(made.executable)), {});
  std::string seen;
  ResultObserver observer(session.plan(), made.places,
                          [&](const plan::Step&, double, std::span<const StepResult> results) {
                            for (const StepResult& result : results)
                              seen += show({&result.value, 1});
                          });
  session.run(on_host({"f32[3] [1,2,3]"}), nullptr, &observer);
  EXPECT_EQ(seen, "(f32[3] -1 -2 -3)(f32[3] -1 -3 -6)");
}

}  // namespace
}  // namespace onnxc::runtime
