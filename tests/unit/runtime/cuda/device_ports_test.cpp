// Inputs and outputs that stay on the card, and the order of work on the caller's streams. The
// double runs work only when something waits for it, so a missing dependency gives stale data.
#include "unit/runtime/cuda/on_double.h"

namespace onnxc::runtime {
namespace {

using DevicePorts = OnDouble;

constexpr const char* kNegate = "x = input f32[n]; y = negate x; return y";

Tensor part_of(const Tensor& tensor, int64_t first, int64_t count) {
  return Tensor::on_device(DType::F32, {count}, tensor.bytes() + (4 * first), nullptr, 0);
}

TEST_F(DevicePorts, ACardIsDescribedByItsOwnLimits) {
  EXPECT_EQ(cuda::card_count(), 2);
  set("CAPABILITY", "121");
  set("MULTIPROCESSORS", "7");
  const Target target = cuda::describe_card(1).target;
  EXPECT_EQ(target.name, "sm_120");
  EXPECT_EQ(target.gpu->multiprocessors, 7);
}

TEST_F(DevicePorts, TensorsGoThereAndBack) {
  const Tensor first = on_card("i32[3] [1,2,3]");
  const Tensor second = cuda::to_device(first, 1);
  EXPECT_EQ(cuda::device_of(second.bytes()), 1);
  EXPECT_EQ(cuda::device_of(&first), kHostMemory);
  EXPECT_EQ(show_anywhere({second, cuda::allocate(DType::I8, {2}, 0), on_card("f32[0] []")}),
            "(i32[3] 1 2 3)(i8[2] 0 0)(f32[0])");
  Tensor larger = cuda::allocate(DType::I32, {4}, 0);
  EXPECT_EQ(failure_of([&] { cuda::copy(larger, first); }).kind, Kind::BadInput);
}

TEST_F(DevicePorts, AKernelWritesTheCallersMemoryAndNothingIsCopied) {
  const api::Session session(load_text(kNegate), {});
  const Tensor x = on_card("f32[3] [1,2,3]");
  const Tensor y = cuda::allocate(DType::F32, {3}, 0);
  Destinations memory({{0, y}});
  cuda_double_reset();
  EXPECT_EQ(session.run(Inputs{x}, &memory)[0].tensor().bytes(), y.bytes());
  EXPECT_EQ(count("launches"), 1);
  EXPECT_EQ(count("bytes.host_to_device") + count("bytes.device_to_host"), 0);
  EXPECT_EQ(show_anywhere({x, y}), "(f32[3] 1 2 3)(f32[3] -1 -2 -3)");
}

TEST_F(DevicePorts, MisalignedAndOverlappingMemoryIsRight) {
  const api::Session session(load_text(kNegate), {});
  for (const auto& [from, to, expected] : {std::tuple(1, 2, "(f32[9] 0 1 -1 -2 -3 -4 -5 7 8)"),
                                           std::tuple(0, 4, "(f32[9] 0 1 2 3 -0 -1 -2 -3 -4)")}) {
    const Tensor all = on_card("f32[9] [0,1,2,3,4,5,6,7,8]");
    Destinations memory({{0, part_of(all, to, 5)}});
    session.run(Inputs{part_of(all, from, 5)}, &memory);
    EXPECT_EQ(show_anywhere({all}), expected);
  }
}

TEST_F(DevicePorts, InputsThatAreOutputsMaySwapTheirMemory) {
  const api::Session session(load_text("a = input f32[2]; b = input f32[2]; return b, a"), {});
  for (const bool is_b_on_card : {true, false}) {
    const Tensor a = on_card("f32[2] [1,2]");
    const Tensor host_b = literal("f32[2] [3,4]").copy();
    const Tensor b = is_b_on_card ? on_card("f32[2] [3,4]")
                                  : Tensor::borrow(DType::F32, {2}, host_b.bytes(), nullptr);
    Destinations memory({{0, a}, {1, b}});
    session.run(Inputs{a, b}, &memory);
    EXPECT_EQ(show_anywhere({a, b}), "(f32[2] 3 4)(f32[2] 1 2)");
  }
}

TEST_F(DevicePorts, OutputsShareNothingAndOutliveTheSession) {
  const Tensor x = on_card("f32[2] [1,2]");
  OutputsOnGpu stay;
  const std::vector<RuntimeValue> outputs =
      api::Session(load_text("x = input f32[2]; k = constant f32[2] [5,6]; y = add x k; "
                             "return x, y, y, k"),
                   {})
          .run(Inputs{x}, &stay);
  for (const RuntimeValue& output : outputs)
    EXPECT_TRUE(output.tensor().is_on_device() && output.tensor().is_sole_owner());
  EXPECT_EQ(show_anywhere(outputs), "(f32[2] 1 2)(f32[2] 6 8)(f32[2] 6 8)(f32[2] 5 6)");
}

constexpr const char* kCache = R"(
  cache = input f32[n]; row = input f32[1]; at = input i64[1]
  y = scatter cache row at [-1] replace; return y)";

TEST_F(DevicePorts, ACacheThatIsGivenUpStaysInPlace) {
  const api::Session session(load_text(kCache, {0}), {});
  const Tensor cache = on_card("f32[4] [1,2,3,4]");
  const Inputs inputs = {cache, on_card("f32[1] 9"), on_card("i64[1] 2")};
  Destinations memory({{0, cache}});
  cuda_double_reset();
  session.run(inputs, &memory);
  EXPECT_EQ(count("launches.onnxc_copy") + count("launches.onnxc_copy_words") +
                count("bytes.device_to_device"),
            0);
  EXPECT_EQ(show_anywhere({cache}), "(f32[4] 1 2 9 4)");

  const Tensor on_the_host = literal("f32[4] [1,2,3,4]").copy();
  Destinations host_memory({{0, on_the_host}});
  session.run(Inputs{on_the_host, inputs[1], inputs[2]}, &host_memory);
  EXPECT_EQ(show(on_the_host), "f32[4] 1 2 9 4");
}

TEST_F(DevicePorts, AnInputThatIsNotGivenUpIsNotChanged) {
  const Tensor cache = on_card("f32[4] [1,2,3,4]");
  const api::Session session(load_text(kCache), {});
  EXPECT_EQ(show(session.run(Inputs{cache, literal("f32[1] 9"), literal("i64[1] 2")})),
            "(f32[4] 1 2 9 4)");
  EXPECT_EQ(show_anywhere({cache}), "(f32[4] 1 2 3 4)");
}

TEST_F(DevicePorts, ARunOnTheCallersStreamIsInOrderAndDoesNotWait) {
  const api::Session session(load_text(kNegate), {});
  const CallersStream stream;
  const Tensor source = on_card("f32[2] [1,2]");
  const Tensor x = cuda::allocate(DType::F32, {2}, 0);
  const Tensor sink = cuda::allocate(DType::F32, {2}, 0);
  OutputsOnGpu stay;
  stream.copy(x, source);
  std::vector<RuntimeValue> outputs;
  EXPECT_EQ(waits_of([&] { outputs = session.run(Inputs{x}, &stay, nullptr, stream.get()); }), 0);
  stream.copy(sink, outputs[0].tensor());
  cuda::synchronize(0, stream.get());
  EXPECT_EQ(show_anywhere({sink}), "(f32[2] -1 -2)");
}

TEST_F(DevicePorts, AnOutputThatIsNotYetWrittenIsAwaitedByItsUsers) {
  const api::Session first(load_text(kNegate), {});
  const api::Session second(first.program(), {});
  const CallersStream producer;
  const CallersStream consumer;
  const Tensor sink = cuda::allocate(DType::F32, {1}, 0);
  OutputsOnGpu stay;
  const auto negated = [&](const char* x) {
    return first.run(on_host({x}), &stay, nullptr, producer.get())[0].tensor();
  };
  EXPECT_EQ(show_anywhere({negated("f32[1] 1")}), "(f32[1] -1)");
  EXPECT_EQ(show(second.run(Inputs{negated("f32[1] 2")})), "(f32[1] 2)");
  const Tensor lent = negated("f32[1] 3");
  cuda::lend(lent, consumer.get());
  consumer.copy(sink, lent);
  cuda::synchronize(0, consumer.get());
  EXPECT_EQ(show_anywhere({sink}), "(f32[1] -3)");
}

TEST_F(DevicePorts, OfTwoRunsThatWriteOneTensorTheLaterWins) {
  const api::Session first(load_text(kNegate), {});
  const api::Session second(first.program(), {});
  const CallersStream stream;
  const Tensor all = cuda::allocate(DType::F32, {2}, 0);
  for (const int start : {0, 1}) {  // Written in place, and copied.
    Destinations memory({{0, part_of(all, start, 1)}});
    first.run(on_host({"f32[1] 1"}), &memory, nullptr, stream.get());
    second.run(on_host({"f32[1] 2"}), &memory);
    cuda::synchronize(0);
    EXPECT_EQ(show_anywhere({part_of(all, start, 1)}), "(f32[1] -2)");
  }
}

TEST_F(DevicePorts, ADroppedOutputIsNotReusedUntilItsBorrowerIsDone) {
  const api::Session session(load_text(kNegate), {});
  const CallersStream stream;
  const Tensor one = on_card("f32[1] 1");
  const Tensor two = on_card("f32[1] 2");
  OutputsOnGpu stay;
  for (const auto runs_stream : {std::optional(stream.get()), std::optional<cuda::Stream>()}) {
    const Tensor sink = cuda::allocate(DType::F32, {1}, 0);
    const std::byte* address = nullptr;
    {
      const Tensor output = session.run(Inputs{one}, &stay, nullptr, runs_stream)[0].tensor();
      cuda::lend(output, stream.get());
      stream.copy(sink, output);
      address = output.bytes();
    }
    const Tensor next = session.run(Inputs{two}, &stay, nullptr, runs_stream)[0].tensor();
    EXPECT_EQ(next.bytes(), address);
    EXPECT_EQ(show_anywhere({next}), "(f32[1] -2)");
    cuda::synchronize(0);
    EXPECT_EQ(show_anywhere({sink}), "(f32[1] -1)");
  }
}

TEST_F(DevicePorts, TheWrongDeviceIsRefused) {
  const Tensor x = on_card("f32[1] 1");
  const api::Session other_card(load_text(kNegate), {.gpu = 1});
  EXPECT_EQ(show(failure_of([&] { other_card.run(Inputs{x}); })),
            "bad-input: input 'x' is on GPU 0, and the session runs on GPU 1");
  const api::Session cpu(api::load_program(api::compile(parse_graph(kNegate), {}).executable), {});
  EXPECT_EQ(show(failure_of([&] { cpu.run(Inputs{x}); })),
            "bad-input: input 'x' is on GPU 0, and the session runs on the CPU");
  OutputsOnGpu stay;
  EXPECT_EQ(failure_of([&] { cpu.run(on_host({"f32[1] 1"}), &stay); }).kind, Kind::BadInput);
  const api::Session takes_list(load_text("x = input sequence<f32[?]>; return x"), {});
  EXPECT_EQ(failure_of([&] { takes_list.run(Inputs{RuntimeValue::sequence({x})}); }).kind,
            Kind::BadInput);
}

}  // namespace
}  // namespace onnxc::runtime
