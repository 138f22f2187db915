// Each failure is an error that says what to do, loses nothing, and leaves the session usable.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "unit/runtime/cuda/on_double.h"

namespace onnxc::runtime {
namespace {

using Failures = OnDouble;

void expect_error(const Diagnostic& error, Kind kind, const std::string& part) {
  EXPECT_EQ(error.kind, kind) << render(error);
  EXPECT_NE(render(error).find(part), std::string::npos) << render(error);
}

// The driver is opened once, so each of these needs a new process.
TEST(DriverDeathTest, OneThatWillNotDoIsRefusedWithAdvice) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto open_with = [](const char* name, const char* value) {
    cuda_double_set(name, value);
    std::fputs(render(failure_of([] { cuda::describe_card(0); })).c_str(), stderr);
    _exit(std::string(name) == "FAIL" ? 0 : cuda::card_count());
  };
  const auto ends = testing::ExitedWithCode(0);
  EXPECT_EXIT(open_with("DRIVER", "11070"), ends, "unsupported-gpu.*too old.*CUDA 11.7.*Upgrade");
  EXPECT_EXIT(open_with("CARDS", "0"), ends,
              "unsupported-gpu.*no NVIDIA GPU.*CUDA_VISIBLE_DEVICES");
  EXPECT_EXIT(open_with("FAIL", "cuInit:1:34"), ends, "unsupported-gpu.*stub.*LD_LIBRARY_PATH");
  EXPECT_EXIT(open_with("FAIL", "cuInit:1:2"), ends, "out-of-memory.*ulimit -v");
  EXPECT_EXIT(open_with("FAIL", "cuInit:1:802"), ends, "unsupported-gpu.*fabricmanager");
  EXPECT_EXIT(open_with("FAIL", "cuInit:1:804"), ends, "unsupported-gpu.*cuda-compat");
  EXPECT_EXIT(open_with("FAIL", "cuInit:1:999"), ends, "unsupported-gpu.*cannot start.*nvidia-uvm");
}

TEST_F(Failures, ACardThatWillNotDoIsRefused) {
  const auto program = load_text(kChain);
  expect_error(failure_of([&] { api::Session(program, {.gpu = 2}); }), Kind::UnsupportedGpu,
               "no GPU number 2");
  set("CAPABILITY", "75");
  expect_error(failure_of([] { cuda::describe_card(0); }), Kind::UnsupportedGpu, "sm_75");
}

TEST_F(Failures, AKernelThatNeedsMoreSharedMemoryIsRefused) {
  const auto session_needing = [](int64_t bytes) {
    Executable executable = compile_text(kChain);
    executable.plan.kernels[0].shared_bytes = bytes;
    const api::Session session(api::load_program(std::move(executable)), {});
    EXPECT_EQ(show(session.run(Inputs{chain_input(5)})), chain_output(5));
  };
  const int64_t most = cuda::describe_card(0).target.gpu->shared_bytes_per_block;
  session_needing(most);
  expect_error(failure_of([&] { session_needing(most + 1); }), Kind::UnsupportedGpu,
               "--target cuda");
}

TEST_F(Failures, PtxThatTheDriverRefusesIsNotBlamedOnTheCaller) {
  set("FAIL", "cuModuleLoadDataEx:1:218");
  expect_error(failure_of([] { api::Session(load_text(kChain), {}); }), Kind::GpuFailed,
               "cannot compile one of onnxc's kernels");
}

TEST_F(Failures, AWrongKnownAnswerIsRefused) {
  static constexpr char kDoubling[] = R"(.version 7.8
    .target sm_80
    .address_size 64
    .visible .entry onnxc_doubling(.param .u64 input, .param .u64 result, .param .u64 scratch,
                                   .param .u64 first, .param .u64 step) {
      .reg .b16 %rs<2>;
      .reg .b64 %rd<3>;
      ld.param.u64 %rd1, [input];
      ld.param.u64 %rd2, [result];
      ld.global.u8 %rs1, [%rd1];
      add.s16 %rs1, %rs1, %rs1;
      st.global.u8 [%rd2], %rs1;
      ret;
    })";
  const auto load_expecting = [](const std::string& expected) {
    Executable executable = compile_text("x = input f32[2]; return x");
    const auto code = std::as_bytes(std::span(kDoubling));
    executable.code.assign(code.begin(), code.end());
    executable.plan.kernels = {{.name = "doubling", .threads = 1}};
    executable.plan.known_answers = {{"add.s16", 0, "\x03", expected}};
    const api::Session session(api::load_program(std::move(executable)), {});
  };
  load_expecting("\x06");
  expect_error(failure_of([&] { load_expecting("\x07"); }), Kind::GpuFailed, "add.s16");
}

TEST_F(Failures, ABadIndexNamesItsNodeAndReachesNoHostStep) {
  Executable executable = compile_text(R"(
    x = input f32[3]; at = input i64[2]; g = gather x at [-1] [2]
    t = library_call g "nonzero" []; found = result t 0 : i64[1,k]; return found)");
  plan::Plan& plan = executable.plan;
  plan.nodes.push_back({{"pick", "Gather", 13}});
  for (plan::Step& step : plan.regions[0].steps)
    if (auto* call = std::get_if<plan::CallKernel>(&step.action))
      std::ranges::fill(call->index_checks, std::ssize(plan.nodes) - 1);
  int host_steps = 0;
  const Fallback counting = {.call_library = [&](const plan::CallLibrary&) -> StepFunction {
    return [&](std::span<const RuntimeValue>, const RunContext&) {
      ++host_steps;
      return literals({"i64[1,1] 0"});
    };
  }};
  Executor executor(Program::load(std::move(executable), counting), nullptr);
  const Diagnostic error =
      failure_of([&] { executor.run(on_host({"f32[3] [1,2,3]", "i64[2] [0,7]"})); });
  EXPECT_EQ(show(error), "index-out-of-range: index 7 is out of range for an axis of 3 elements");
  EXPECT_EQ(error.node.name, "pick");
  EXPECT_EQ(host_steps, 0);
  executor.run(on_host({"f32[3] [1,2,3]", "i64[2] [0,-1]"}));
  EXPECT_EQ(host_steps, 1);
}

TEST_F(Failures, ABadIndexIsReportedThoughNothingComesToTheHost) {
  const api::Session session(
      load_text("x = input f32[3]; at = input i64[1]; y = gather x at [-1] [1]; return y"), {});
  const CallersStream stream;
  OutputsOnGpu stay;
  const Inputs inputs = on_host({"f32[3] [1,2,3]", "i64[1] 3"});
  EXPECT_EQ(failure_of([&] { session.run(inputs, &stay, nullptr, stream.get()); }).kind,
            Kind::IndexOutOfRange);
}

TEST_F(Failures, WhenMemoryRunsOutCachesGoFirst) {
  const auto program = load_text(kChain);
  Executor idle(program, nullptr);
  Executor busy(program, nullptr);
  const int64_t fixed = count("live.bytes");
  idle.run(Inputs{chain_input(500)});
  set("MEMORY", std::to_string(count("live.bytes") + 100));
  EXPECT_EQ(show(busy.run(Inputs{chain_input(500)})), chain_output(500));
  EXPECT_EQ(show(idle.run(Inputs{chain_input(500)})), chain_output(500));
  set("MEMORY", std::to_string(fixed + 9000));  // Room for the input, and not for the arena.
  const Diagnostic error = failure_of([&] { busy.run(Inputs{chain_input(500)}); });
  expect_error(error, Kind::OutOfMemory, "GPU 0 has");
  expect_error(error, Kind::OutOfMemory, "is this node's");
  EXPECT_EQ(show(busy.run(Inputs{chain_input(5)})), chain_output(5));
}

TEST_F(Failures, MemoryThatRunsNoLongerNeedIsFreed) {
  Executor executor(load_text("x = input f32[n]; y = negate x; return y"), nullptr);
  const Inputs small = on_host({"f32[1] 1"});
  executor.run(small);
  const int64_t needed = count("live.bytes");
  executor.run(Inputs{Tensor::zeros(DType::F32, {5000})});
  for (int run = 0; run < 2 * kRunsBetweenReviews; ++run) executor.run(small);
  EXPECT_EQ(count("live.bytes"), needed);
}

// Uses every part of the launcher, and gives whether that ended in an error.
bool fails_and_recovers(const Executable& executable, const std::string& failing) {
  const CallersStream stream;
  std::optional<Executor> executor;
  OutputsOnGpu stay;
  bool has_failed = false;
  cuda_double_set("FAIL", failing.c_str());
  try {
    executor.emplace(api::load_program(Executable(executable)), nullptr);
    for (const int rows : {9, 9, 50}) executor->run(Inputs{chain_input(rows)});
    for (int run = 0; run < 2; ++run)
      executor->run(Inputs{chain_input(9)}, &stay, nullptr, stream.get());
    Profiler profiler;
    executor->run(Inputs{chain_input(1)}, nullptr, &profiler);
    executor.reset();
  } catch (const Error& error) {
    has_failed = true;
    EXPECT_EQ(error.diagnostics().front().kind, Kind::GpuFailed) << error.what();
  }
  cuda_double_set("FAIL", nullptr);
  if (executor) EXPECT_EQ(show(executor->run(Inputs{chain_input(9)})), chain_output(9));
  return has_failed;
}

TEST_F(Failures, EachCallOfTheDriverMayFail) {
  const Executable executable = compile_text(kChain);
#define ONNXC_NAME(member, symbol, ...) #symbol,
  const std::vector<std::string> symbols = {ONNXC_CUDA_FUNCTIONS(ONNXC_NAME)};
  set("QUIET", "1");
  int errors = 0;
  for (const std::string& symbol : symbols) {
    const std::string function = symbol.substr(0, symbol.find("_v"));
    // Nothing can make up for a failure to let go, but it must be no error.
    const bool lets_go = std::ranges::any_of(
        std::array{"Destroy", "Free", "Unload", "Pop"},
        [&](const char* verb) { return function.find(verb) != std::string::npos; });
    for (int call = 1; call <= (lets_go ? 1 : 1000); ++call) {
      const std::string failing = fmt::format("{}:{}", function, call);
      SCOPED_TRACE(failing);
      bool has_failed = false;
      if (counted("planted_failures",
                  [&] { has_failed = fails_and_recovers(executable, failing); }) == 0)
        break;
      errors += has_failed ? 1 : 0;
      if (lets_go) {
        EXPECT_FALSE(has_failed);
        for (CUcontext left = nullptr; cuCtxGetCurrent(&left) == CUDA_SUCCESS && left != nullptr;)
          cuCtxPopCurrent(&left);
        live_at_start = live();
      }
      // Without its context, a destructor's call may be refused too.
      if (function == "cuCtxPushCurrent" && !has_failed) {
        cuda_double_reset();
        set("QUIET", "1");
        live_at_start = live();
      }
      ASSERT_EQ(live(), live_at_start);
    }
  }
  EXPECT_GT(errors, 50);
}

TEST_F(Failures, AFaultOfTheCardAsksForARestart) {
  set("QUIET", "1");
  {
    const api::Session session(load_text("x = input f32[n]; y = negate x; return y"), {});
    const Tensor small = on_card("f32[1] 1");
    const Inputs too_long = {Tensor::on_device(DType::F32, {64}, small.bytes(), nullptr, 0)};
    expect_error(failure_of([&] { session.run(too_long); }), Kind::GpuFailed, "Restart");
    expect_error(failure_of([&] { session.run(on_host({"f32[1] 1"})); }), Kind::GpuFailed,
                 "Restart");
  }
  cuda_double_reset();
  live_at_start = live();  // The driver frees nothing in a context that has failed.
}

TEST_F(Failures, GuardPagesShowAKernelThatLeavesABufferOfTheArena) {
  set("QUIET", "1");
  Executable executable = compile_text(kChain);
  const auto run = [&] {
    Executor executor(api::load_program(Executable(executable)), nullptr);
    EXPECT_EQ(show(executor.run(Inputs{chain_input(2)})), chain_output(2));
  };
  setenv("ONNXC_GUARD_PAGES", "1", 1);
  run();
  plan::Plan& plan = executable.plan;
  plan.expressions.push_back({.value = 7});
  plan.buffers[plan.regions[0].arena.front()].elements = std::ssize(plan.expressions) - 1;
  EXPECT_EQ(failure_of(run).kind, Kind::GpuFailed);
  unsetenv("ONNXC_GUARD_PAGES");
  cuda_double_reset();
  run();  // The arena hides it.
  live_at_start = live();
}

TEST_F(Failures, AGraphThatHasNoRoomIsDoneWithout) {
  const api::Session session(load_text(kChain), {});
  set("FAIL", "cuGraphInstantiateWithFlags:1:2");
  for (int run = 0; run < 2; ++run)
    EXPECT_EQ(show(session.run(Inputs{chain_input(9)})), chain_output(9));
  EXPECT_EQ(count("planted_failures"), 1);
}

TEST_F(Failures, AForkedChildIsToldAndTouchesNoDriver) {
  GTEST_FLAG_SET(death_test_style, "fast");
  std::optional<api::Session> session(std::in_place, load_text(kChain),
                                      api::RunOptions{.threads = 1});
  OutputsOnGpu stay;
  std::vector<RuntimeValue> outputs = session->run(Inputs{chain_input(5)}, &stay);
  const auto in_child = [&] {
    std::fputs(render(failure_of([&] { session->run(Inputs{chain_input(5)}); })).c_str(), stderr);
    outputs.clear();
    session.reset();
    _exit(count("calls_after_fork") == 0 ? 0 : 1);
  };
  EXPECT_EXIT(in_child(), testing::ExitedWithCode(0), "unsupported-gpu.*forked.*spawn");
  EXPECT_EQ(show_anywhere(outputs), chain_output(5));
}

// Stops the work at its nth question.
class CancelLater final : public CancellationToken {
 public:
  explicit CancelLater(int polls) : polls_(polls) {}

 private:
  void poll() override {
    if (--polls_ < 0) throw Interrupted(Kind::Cancelled, "stopped");
  }

  int polls_;
};

TEST_F(Failures, ARunMayBeCancelledAtAnyPoint) {
  Executor executor(load_text(kChain), nullptr);
  const std::string expected = chain_output(9);
  int polls = 0;
  for (;; ++polls) {
    const Diagnostic error = failure_of([&] {
      const CancelLater token(polls);
      EXPECT_EQ(show(executor.run(Inputs{chain_input(9)})), expected);
    });
    if (error.kind != Kind::Cancelled) break;
    EXPECT_EQ(show(executor.run(Inputs{chain_input(9)})), expected);
  }
  EXPECT_GT(polls, 3);
}

TEST_F(Failures, AnEndlessLoopTimesOut) {
  const api::Session session(load_text(R"(
    x = input f32[1]; trips = input i64[]; yes = constant bool[] 1
    (y) = loop trips yes x { i = input i64[]; v = input f32[1]; w = negate v; return yes, w }
    return y)"),
                             {.timeout = 0.05});
  EXPECT_EQ(failure_of([&] { session.run(on_host({"f32[1] 1", "i64[] 1000000000000"})); }).kind,
            Kind::TimedOut);
}

TEST_F(Failures, AKernelThatWouldNeverEndIsRefused) {
  Executable executable = compile_text("x = input f32[1]; y = negate x; return y");
  executable.plan.expressions.push_back({.value = int64_t{1} << 57});
  for (plan::Step& step : executable.plan.regions[0].steps)
    if (auto* call = std::get_if<plan::CallKernel>(&step.action))
      call->operations = std::ssize(executable.plan.expressions) - 1;
  const api::Session session(api::load_program(std::move(executable)), {});
  EXPECT_EQ(failure_of([&] { session.run(on_host({"f32[1] 1"})); }).kind, Kind::LimitExceeded);
}

}  // namespace
}  // namespace onnxc::runtime
