// Faults planted in small kernels. Each kernel also runs without its fault.
#include <cstdlib>
#include <regex>

#include "unit/gpu/double/card.h"

namespace onnxc {
namespace {

struct Planted {
  const char* name;
  std::string text;  // With <<right|wrong>> where the two differ.
  CUresult code;
  const char* message;
  Grid grid = {.threads = 64, .shared_bytes = 256};
};

constexpr CUresult kFailed = CUDA_ERROR_LAUNCH_FAILED;
constexpr CUresult kAddress = CUDA_ERROR_ILLEGAL_ADDRESS;
constexpr CUresult kMisaligned = CUDA_ERROR_MISALIGNED_ADDRESS;
constexpr CUresult kDivergent = CUDA_ERROR_ILLEGAL_INSTRUCTION;

// Each block stores its part, and the last to take a ticket reads the first part.
std::string handshake(const std::string& release, const std::string& acquire) {
  return "mad.wide.u32 %d0, %b, 4, %data; setp.ne.u32 %p0, %t, 0; @%p0 ret;"
         "st.global.b32 [%d0+4], 1;" +
         release + "atom.global.add.u32 %r0, [%data], 1; setp.ne.u32 %p0, %r0, 1; @%p0 ret;" +
         acquire + "ld.global.v2.b32 {%r1, %r2}, [%data]; ld.global.b32 %r1, [%data+8];";
}

std::vector<Planted> planted_faults() {
  const std::string other_warp = "xor.b32 %r1, %t, 32; mad.lo.u32 %r1, %r1, 4, %shared;";
  const std::string copy = "cp.async.ca.shared.global [%slot], [%mine], 4;";
  const std::string commit = "cp.async.commit_group;";
  const std::string read = "ld.shared.b32 %r0, [%slot];";
  const std::string write = "st.shared.b32 [%slot], %t;";
  const std::string read_other = "ld.shared.b32 %r0, [%r1];";
  const std::string half = "setp.lt.u32 %p0, %t, <<64|16>>;";
  return {
      {"PastTheEnd", "ld.global.b8 %h0, [%mine+<<3|4>>];", kAddress, "offset 256 of an allocation"},
      {"BeforeTheStart", "st.global.b32 [%mine+<<0|-4>>], 1;", kAddress, "offset -4"},
      {"WildPointer", "mov.b64 %d0, <<%mine|4096>>; ld.global.b8 %h0, [%d0];", kAddress, "neither"},
      {"PastShared", "st.shared.b32 [%slot+<<0|4>>], 1;", kAddress, "of shared memory"},
      {"PastLocal", ".local .align 4 .b8 x[8]; st.local.b32 [x+<<4|8>>], 1;", kAddress, "local"},
      {"CopyPastTheEnd",
       "cp.async.cg.shared.global [%shared], [%data+<<0|16>>], 16, 4;",
       kAddress,
       "out of bounds",
       {.threads = 1}},
      {"MisalignedVector", "ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%data+<<16|8>>];", kMisaligned,
       "16 bytes"},
      {"MisalignedRow", "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%shared+<<16|4>>];",
       kMisaligned, "ldmatrix"},
      {"ReadAfterWrite", other_warp + write + "<<bar.sync 0|bar.warp.sync -1>>;" + read_other,
       kFailed, "race"},
      {"WriteAfterRead", other_warp + read_other + "<<bar.sync 0;|>>" + write, kFailed, "race"},
      {"WriteAfterWrite", "st.shared.b32 [%shared], <<7|%t>>;", kFailed, "race"},
      {"WriteAfterManyReads",
       "ld.shared.b32 %r0, [%shared]; <<bar.warp.sync -1;|>> setp.eq.u32 %p0, %t, 31;"
       "@%p0 st.shared.b32 [%shared], 1;",
       kFailed,
       "lanes of warp 0 read",
       {.threads = 32}},
      {"LockstepInAWarp",
       "xor.b32 %r1, %slot, 4;" + write +
           "<<bar.warp.sync -1|shfl.sync.bfly.b32 %r0, %t, 1, 31, -1>>;" + read_other,
       kFailed, "warp 0 lane 1 wrote"},
      {"NeighbouringBytes",
       "add.u32 %r1, %shared, %t; st.shared.b8 [%r1], %t;"
       "ld.shared.b8 %h0, [%r1+<<0|1>>];",
       kFailed, "race"},
      {"MatrixAfterOwnWrite",
       "mad.lo.u32 %r1, %t, 16, %shared; st.shared.v4.b32 [%r1], {1, 2, 3, 4}; <<bar.warp.sync "
       "-1;|>>"
       "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r1];",
       kFailed,
       "race",
       {.threads = 32}},
      {"NoWait", copy + commit + "<<cp.async.wait_group 0|bar.sync 0>>;" + read, kFailed,
       "the wait"},
      {"NoCommit", copy + "<<" + commit + "|>> cp.async.wait_group 0;" + read, kFailed, "the wait"},
      {"WaitForTooFew", copy + commit + commit + "cp.async.wait_group <<1|2>>;" + read, kFailed,
       "the wait"},
      {"BarrierBeforeWait",
       other_warp + copy + "bar.sync 0; cp.async.wait_all; <<bar.sync 0;|>>" + read_other, kFailed,
       "shared offset"},
      {"CopyOverARead", "xor.b32 %r1, %slot, 4;" + read_other + "<<bar.sync 0;|>>" + copy, kFailed,
       "race"},
      {"HalfAWarpAtABarrier", half + "@%p0 bar.sync 0;", kDivergent, "divergent"},
      {"AWarpSkipsABarrier", "setp.lt.u32 %p0, %t, <<64|32>>; @%p0 bar.sync 0;", kDivergent,
       "warp 1 has exited"},
      {"TwoBarriers", "setp.lt.u32 %p0, %t, <<64|32>>; @%p0 bar.sync 0; @!%p0 bar.sync 0;",
       kDivergent, "waits at line"},
      {"HalfAWarpShuffles", half + "@%p0 shfl.sync.idx.b32 %r0, %t, 0, 31, -1; bar.sync 0;",
       kDivergent, "only lanes 0x0000ffff"},
      {"HalfAWarpLoadsAMatrix",
       half + "@%p0 ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%shared];", kDivergent,
       "divergent"},
      {"StoreToConstant", "ld.global<<|.nc>>.b32 %r0, [%mine]; st.global.b32 [%mine], 1;", kFailed,
       "ld.global.nc"},
      {"TwoBlocksStore",
       "st.global.b32 [%mine], <<7|%b>>;",
       kFailed,
       "another block",
       {.blocks = 2}},
      {"NoFenceAfterStores",
       handshake("<<membar.gl;|>>", "membar.gl;"),
       kFailed,
       "did not then fence",
       {.blocks = 2}},
      {"NoFenceBeforeLoads",
       handshake("membar.gl;", "<<membar.gl;|>>"),
       kFailed,
       "this one has not",
       {.blocks = 2}},
  };
}

class PlantedFault : public Card, public testing::WithParamInterface<Planted> {};

TEST_P(PlantedFault, IsCaughtInBothOrders) {
  const Planted& planted = GetParam();
  const std::regex choice("<<([^|]*)\\|(.*?)>>");
  for (const char* order : {"forward", "reverse"}) {
    std::string message;
    cuda_double_set("ORDER", order);
    EXPECT_EQ(fault_of(std::regex_replace(planted.text, choice, "$1"), planted.grid, message),
              CUDA_SUCCESS)
        << message;
    cuda_double_set("ORDER", order);
    EXPECT_EQ(fault_of(std::regex_replace(planted.text, choice, "$2"), planted.grid, message),
              planted.code);
    if (order[0] == 'f') EXPECT_NE(message.find(planted.message), std::string::npos) << message;
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, PlantedFault, testing::ValuesIn(planted_faults()),
                         [](const auto& info) { return info.param.name; });

TEST_F(Card, WhatWasNeverWrittenIsPoison) {
  // The second block must not find what the first left.
  const char* body = R"(
    .local .align 4 .b8 depot[4]; ld.local.b32 %r1, [depot]; ld.shared.b32 %r2, [%slot];
    mad.wide.u32 %d0, %b, 16, %data; st.global.v4.b32 [%d0], {%r0, %r1, %r2, %r3};
    mov.b32 %r0, 0; st.local.b32 [depot], 0; st.shared.b32 [%slot], 0;)";
  EXPECT_EQ(run(body, Words(8), {.blocks = 2, .threads = 1}), Words(8, kPoison));
  CUdeviceptr fresh = 0;
  ONNXC_EXPECT_OK(cuMemAlloc(&fresh, 8));
  EXPECT_EQ(download(fresh, 2), Words(2, kPoison));
}

TEST_F(Card, TheSecondOrderShowsRacesInGlobalMemory) {
  const char* lanes = "st.global.b32 [%data], %t;";
  const char* blocks = "atom.global.exch.b32 %r0, [%data], %b;";
  EXPECT_EQ(run(lanes, {9}, {.threads = 64}), Words{63});
  EXPECT_EQ(run(blocks, {9}, {.blocks = 3}), Words{2});
  cuda_double_set("ORDER", "reverse");
  EXPECT_EQ(run(lanes, {9}, {.threads = 64}), Words{0});
  EXPECT_EQ(run(blocks, {9}, {.blocks = 3}), Words{0});
}

TEST_F(Card, AKernelThatSpinsTimesOut) {
  cuda_double_set("MAX_BRANCHES", "1000");
  std::string message;
  EXPECT_EQ(fault_of("again: bra again;", {}, message), CUDA_ERROR_LAUNCH_TIMEOUT);
}

TEST_F(Card, RacesAreStillFoundAfterVeryManyBarriers) {
  const std::string loop = R"(mov.b32 %r0, 0; again: bar.sync 0; add.s32 %r0, %r0, 1;
    setp.lt.s32 %p0, %r0, 530000; @%p0 bra again;)";
  std::string message;
  EXPECT_EQ(fault_of("st.shared.b32 [%slot], 1;" + loop + "ld.shared.b32 %r0, [%shared];" +
                         "st.shared.b32 [%slot], 2;",
                     {}, message),
            kFailed);
  EXPECT_NE(message.find("lane 0 writes"), std::string::npos) << message;
}

TEST_F(Card, WhatItDoesNotKnowFailsToLoad) {
  for (const char* body :
       {"frob.b32 %r0, %r1;", "add.sat.s32 %r0, %r1, 1;", "add.rz.f32 %r0, %r1, %r1;",
        "add.s32 %r0, %r16, 1;", "add.s32 %r0, %d0, 1;", "add.s32 %r0, %r1;",
        "neg.s32 %r0, %r1, 1;", "cvt.f32.s32 %r0, %r1;", "bra nowhere;", "mov.b32 %r0, %clock;",
        "ld.param.b64 %d0, [data+8];", "cp.async.cg.shared.global [%slot], [%mine], 8;", "{"}) {
    CUmodule module = nullptr;
    EXPECT_EQ(cuModuleLoadData(&module, module_with(body).c_str()), CUDA_ERROR_INVALID_PTX) << body;
  }
}

TEST_F(Card, ProfilesBanksAndSectors) {
  const auto profile = [] {
    cuda_double_set("PROFILE", "1");
    run("mad.lo.u32 %r1, %t, 16, %shared; st.shared.b32 [%r1], 0;\n"
        "ld.shared.v4.b32 {%r2, %r3, %r4, %r5}, [%r1];\n"
        "mad.wide.u32 %d0, %t, 8, %data; ld.global.b32 %r0, [%d0];",
        Words(64));
    std::exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, since a fork has no driver.
  EXPECT_EXIT(profile(), testing::ExitedWithCode(0),
              "shared: 2 requests, 8 passes, at best 5.*global: 1 requests, 8 sectors, at best 4");
}

}  // namespace
}  // namespace onnxc
