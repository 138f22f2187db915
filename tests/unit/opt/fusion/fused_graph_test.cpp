// Offload, fusion and layout, with the CPU's code generator: a graph in, its statements out.
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "codegen/cpu/code_generator.h"
#include "opt/fusion/fuse.h"
#include "opt/layout/assign_layouts.h"
#include "opt/offload/offload.h"

namespace onnxc::opt {
namespace {

CodeGenerator& generator() {
  static const Target kTarget = named_target("avx2").value();
  static const auto kGenerator = codegen::cpu::make_code_generator(kTarget, kTarget, 1);
  return *kGenerator;
}

FusedGraph parsed(const std::string& graph, const std::string& statements = "") {
  return parse_fused_graph(graph + "\n" + statements, generator());
}

// Also checks that the text parses back to the same.
std::string printed(const FusedGraph& fused) {
  const std::string text = print_fused_graph(fused, {.large_constants = true});
  EXPECT_EQ(print_fused_graph(parsed(text), {.large_constants = true}), text);
  return text;
}

void expect_fusion(const std::string& graph, const std::string& statements) {
  FusedGraph fused = parsed(graph);
  fuse(fused, generator());
  verify_fusion(fused);
  EXPECT_EQ(printed(fused), printed(parsed(graph, statements)));
}

// `groups` is given to the pass without its loops.
void expect_layouts(const std::string& graph, const std::string& groups,
                    const std::string& layouts) {
  FusedGraph fused = parsed(graph, groups);
  for (FusionGroup& group : fused.groups) group.loops.clear();
  verify_fusion(fused);
  assign_layouts(fused, generator());
  verify_layouts(fused, generator());
  EXPECT_EQ(printed(fused), printed(parsed(graph, groups + "\n" + layouts)));
}

TEST(Fuse, AnAnchorTakesItsEpilogue) {
  expect_fusion(R"(x = input f32[n,8]; w = input f32[8,4]; b = input f32[1,4]
                   c = matmul x w; s = add c b; y = tanh s; return y)",
                "group [c,s,y] outputs [y]");
}

TEST(Fuse, OfTwoAnchorsThatMeetOneStoresItsBytes) {
  const std::string graph = R"(x = input f32[8,8]; w = input f32[8,8]; k = constant f32[1,1] 3
                               c = matmul x w; m = multiply c k; q = cast m u8; r = cast q f32
                               d = matmul w x; y = add d r; return y)";
  expect_fusion(graph, R"(group [c,m,q] outputs [q]; group [r,d,y] outputs [y]
                          unfused q "its user is fused with another matmul, convolution or pool")");
}

TEST(Fuse, WorkOnAStoredResultBecomesASecondOutput) {
  expect_fusion("x = input f32[8,8]; c = matmul x x; y = tanh c; return c, y",
                "group [c,y] outputs [c,y]");
}

TEST(Fuse, ReductionsOverTheSameAxesShareAKernel) {
  expect_fusion(R"(x = input f32[n,40]; m = reduce x max [1]; d = subtract x m; e = exp d
                   s = reduce e add [1]; y = divide e s; return y)",
                "group [m,d,e,s,y] outputs [y] reduces [1]");
}

constexpr const char* kRange = "l = reduce y min [1]; h = reduce y max [1]; s = subtract h l;";

TEST(Fuse, ANormItsRangeAndItsRoundingShareAKernel) {
  expect_fusion("x = input f32[n,40]; m = reduce x add [1]; y = subtract x m;" +
                    std::string(kRange) +
                    "z = cast l i32; d = divide y s; q = cast d u8; return y, s, z, q",
                "group [m,y,l,h,s,z,d,q] outputs [y,s,z,q] reduces [1]");
}

TEST(Fuse, TheTwoEndsOfARangeShareAKernel) {
  expect_fusion("y = input f32[n,40]; l = reduce y min [1]; h = reduce y max [1]; return l, h",
                "group [l,h] outputs [l,h] reduces [1]");
}

TEST(Fuse, ARoundingThatWaitsForAnotherKernelStaysApart) {
  expect_fusion(R"(x = input f32[8,8]; m = reduce x add [1]; y = subtract x m; t = transpose y [1,0]
                   d = divide y t; q = cast d u8; return y, q)",
                R"(group [m,y] outputs [y] reduces [1]; group [d,q] outputs [q])");
}

TEST(Fuse, AnAnchorsOperandIsStoredWithoutRemark) {
  expect_fusion("x = input f32[8,8]; e = exp x; y = matmul e x; return y",
                "group [e] outputs [e]; group [y] outputs [y]");
}

// An expansion to 96 channels, a depthwise convolution and a projection.
std::string inverted_residual(const std::string& size) {
  return "x = input f32[1,16," + size + "]; u = constant f32[96,16,1,1] 2;" +
         "v = constant f32[96,1,3,3] 3; w = constant f32[16,96,1,1] 4;" +
         "e = convolution x u [1,1] [1,1] [1,1] [0,0] 1 [" + size + "];" +
         "d = convolution e v [3,3] [1,1] [1,1] [1,1] 96 [" + size + "];" +
         "p = convolution d w [1,1] [1,1] [1,1] [0,0] 1 [" + size + "]; y = add p x;";
}

TEST(Fuse, DepthwiseBlocksHandOnWhatOutgrowsTheCache) {
  const std::string groups =
      "group [e] outputs [e]; group [d] outputs [d]; group [p,y] outputs [y]";
  expect_fusion(inverted_residual("112,112") + "return y", groups + "; block [e,d,y]");
  expect_fusion(inverted_residual("48,48") + "return y", groups + "; block [d,y]");
  expect_fusion(inverted_residual("28,28") + "return y", groups);
}

TEST(Fuse, AWideningConvolutionJoinsOnlyAVastDepthwiseOne) {
  const auto separable = [](const std::string& batch) {
    return "x = input f32[" + batch + ",32,112,112];" + R"(
        v = constant f32[32,1,3,3] 3; w = constant f32[64,32,1,1] 4
        d = convolution x v [3,3] [1,1] [1,1] [1,1] 32 [112,112]
        y = convolution d w [1,1] [1,1] [1,1] [0,0] 1 [112,112]; return y)";
  };
  const std::string groups = "group [d] outputs [d]; group [y] outputs [y]";
  expect_fusion(separable("1"), groups);
  expect_fusion(separable("32"), groups + "; block [d,y]");
}

TEST(Fuse, DepthwiseBlocksStoreWhatOthersUse) {
  const std::string groups =
      "group [e] outputs [e]; group [d] outputs [d]; group [p,y] outputs [y]";
  expect_fusion(inverted_residual("112,112") + "return y, d", groups + "; block [e,d]");
  expect_fusion(inverted_residual("112,112") + "return y, e", groups + "; block [d,y]");
  EXPECT_THROW(verify_fusion(parsed(inverted_residual("112,112") + "return y, e",
                                    groups + "; block [e,d,y]")),
               InternalError);
}

TEST(Fuse, SaysWhyItDeclines) {
  expect_fusion("x = input f32[n,8]; e = exp x; t = transpose e [1,0]; y = abs t; return y",
                R"(group [e] outputs [e]; group [y] outputs [y]
         unfused e "a reshape, transpose, slice or broadcast lies between it and its user")");
  expect_fusion("x = input f32[n,8]; r = input f32[1,8]; e = exp r; y = add x e; return y",
                R"(group [e] outputs [e]; group [y] outputs [y]
                   unfused e "its user broadcasts it")");
  expect_fusion("x = input f32[n]; e = exp x; a = abs e; b = sqrt e; return a, b",
                R"(group [e] outputs [e]; group [a] outputs [a]; group [b] outputs [b]
                   unfused e "several kernels use its result")");
  expect_fusion(R"(x = input f32[8,8]; w = input f32[8,8]; a = matmul x w; b = matmul w x
                   y = add a b; return y)",
                R"(group [a] outputs [a]; group [b,y] outputs [y]
                   unfused a "its user is fused with another matmul, convolution or pool")");
  expect_fusion("x = input f32[8,8]; c = matmul x x; y = reduce c add [1]; return y",
                R"(group [c] outputs [c]; group [y] outputs [y] reduces [1]
                   unfused c "its user is fused with a reduction")");
  expect_fusion(R"(x = input f32[n,3,8]; r = reduce x add [2]; d = subtract x r
                   y = reduce d max [1]; return y)",
                R"(group [r] outputs [r] reduces [2]; group [d,y] outputs [y] reduces [1]
                   unfused r "its user's kernel has other loops than its reduction")");
  expect_fusion(R"(c = input bool[]; x = input f32[n]; e = exp x
                   (y) = if c { a = abs e; return a } { return x }; return y)",
                R"(group [e] outputs [e]; group [a] outputs [a]
                   unfused e "its user is inside a branch or a loop")");
}

constexpr const char* kSoftmax = "\ninlined softmax [s] [2] [m,d,e,t,p]";
constexpr const char* kAttention = "\ninlined attention [q,k,v] [2] [s,m,d,e,t,p,y]";

std::string attention(const std::string& type, const std::string& heads,
                      const std::string& results = "y") {
  return "q = input " + type + "[" + heads + ",n,8]; k = input " + type + "[" + heads +
         ",8,n]; v = input " + type + "[" + heads + R"(,n,8]
         s = matmul q k; m = reduce s max [2]; d = subtract s m; e = exp d
         t = reduce e add [2]; p = divide e t; y = matmul p v; return )" +
         results + kSoftmax;
}

constexpr const char* kStages =
    "group [s] outputs [s]; group [m,d,e,t,p] outputs [p] reduces [2]; group [y] outputs [y]\n";

TEST(Fuse, AttentionBecomesOneKernel) {
  expect_fusion(attention("f32", "4") + kAttention, kStages + std::string("attention [s,p,y]"));
  expect_fusion(attention("f32", "1") + kAttention, kStages + std::string("attention [s,p,y]"));
}

TEST(Fuse, SaysWhyAttentionStaysApart) {
  const auto because = [](const std::string& value, const std::string& reason) {
    return kStages + ("unfused " + value + " \"no flash attention: " + reason + "\"\n");
  };
  std::string few_queries = attention("f32", "2");
  few_queries.replace(few_queries.find(",n,"), 3, ",5,");
  expect_fusion(few_queries + kAttention,
                because("s", "it has too few heads to share among threads"));
  expect_fusion(attention("f64", "4") + kAttention, because("s", "its scores are not f32"));
  expect_fusion(
      attention("f32", "4", "y, p"),
      because("p",
              "its scores are used elsewhere too, or are not a matmul's with no view between") +
          R"(unfused s "its user is fused with a reduction")");
}

TEST(Fuse, SaysWhyAttentionWithPaddedWeightsStaysApart) {
  expect_fusion(R"(q = input f32[4,7,7]; v = input f32[4,8,2]; zero = constant f32[] 0
                   s = matmul q q; t = reduce s add [2]; p = divide s t
                   w = pad p zero [0,0,0] [0,0,1]; y = matmul w v; return y
                   inlined attention [q,q,v] [2] [s,t,p,w,y])",
                R"(group [s] outputs [s]; group [t,p] outputs [p] reduces [2]; group [y] outputs [y]
                   unfused s "no flash attention: the work between its matmuls is not one kernel )"
                R"(along the rows of the scores")");
}

// The example takes matmul, add, subtract and multiply.
void expect_offload(const std::string& graph, double threshold, const std::string& statements) {
  setenv("ONNXC_BACKEND_PATH", ONNXC_EXAMPLE_BACKEND_FOLDER, 1);
  FusedGraph fused = parsed(graph);
  offload(fused, runtime::Backend::named("plain"), threshold);
  verify_offload(fused);
  const FusedGraph expected = parsed(graph, statements);
  EXPECT_EQ(printed(fused), printed(expected));
  EXPECT_EQ(fused.roles.role, expected.roles.role);
}

TEST(Offload, MovesASubgraphTogether) {
  expect_offload(R"(x = input f32[8,8]; a = matmul x x; t = tanh x; y = add a t; return y)", 0,
                 "offload [a,y]; order [x,t,a,y]");
}

TEST(Offload, MakesNoSubgraphThatWaitsForItself) {
  expect_offload("x = input f32[8,8]; a = matmul x x; t = tanh a; y = add a t; return y", 0,
                 "offload [a]; offload [y]");
}

TEST(Offload, LeavesASubgraphWithLittleWork) {
  const std::string graph = "x = input f32[8,8]; y = matmul x x; return y";
  expect_offload(graph, 8, "offload [y]");  // 1024 operations for 128 elements.
  expect_offload(graph, 8.1, "");
}

TEST(Offload, OffersACompositeWholeAndAnAttentionInParts) {
  expect_offload(attention("f32", "4") + kAttention, 0, "offload [s]; offload [y]");
  const FusedGraph fused = parsed(attention("f32", "4") + kAttention, "offload [s,p,y] any_order");
  verify_offload(fused);
  const OffloadedSubgraph& subgraph = fused.partition.subgraphs.begin()->second;
  EXPECT_EQ(subgraph.members[1].second.kind, "softmax");
  EXPECT_EQ(subgraph.members[1].second.parameters, Shape{2});
  EXPECT_EQ(subgraph.results, fused.graph->root().results);
  EXPECT_TRUE(printed(fused).ends_with("any_order\n"));
  // The exponentials are wanted too, so a softmax as a whole will not do.
  EXPECT_EQ(parsed(attention("f32", "4", "y, e"), "offload [p]")
                .partition.subgraphs.begin()
                ->second.members[0]
                .second.kind,
            "divide");
}

TEST(Verify, RefusesWrongSubgraphs) {
  const std::string graph = "x = input f32[8,8]; a = matmul x x; t = tanh a; y = add a t; return y";
  for (const char* statements :
       {"offload [a,y]", "offload [a,y]; order [x,t,a,y]", "offload [t,a]"})
    EXPECT_THROW(verify_offload(parsed(graph, statements)), InternalError) << statements;
}

TEST(Layout, NhwcSpreadsFromAConvolution) {
  expect_layouts(R"(x = input f32[1,16,6,6]; w = input f32[16,16,1,1]
                    c = convolution x w [1,1] [1,1] [1,1] [0,0] 1 [6,6]
                    h = slice c [0,0,0,0] [1,1,1,1] [1,8,6,6]; e = exp h
                    y = reduce e add [2,3]; z = reduce e max [1]; return y, z)",
                 R"(group [c] outputs [c] loops [0,2,3,1]; group [e] outputs [e] loops [0,2,3,1]
                    group [y] outputs [y] reduces [2,3] loops [0,2,3,1]
                    group [z] outputs [z] reduces [1] loops [0,2,3,1])",
                 R"(layout c [0,2,3,1]; layout e [0,2,3,1]
                    layout y [0,2,3,1]; layout z [0,2,3,1])");
}

TEST(Layout, AMapWritesInTheOrderThatSavesItsUserACopy) {
  expect_layouts(R"(x = input f32[2,3,4]; e = exp x; t = transpose e [1,0,2]; y = reshape t [3,8]
                    return y)",
                 "group [e] outputs [e] loops [1,0,2]", "layout e [1,0,2]");
}

TEST(Layout, AReshapeIsACopyWhereNoOrderKeepsTheVectorsWhole) {
  expect_layouts(R"(x = input f32[4,4]; c = matmul x x; t = transpose c [1,0]; y = reshape t [16]
                    return y)",
                 "group [c] outputs [c] loops [0,1]", "layout c [0,1]; layout y [0]");
}

TEST(Layout, KernelsWriteIntoAConcatenationUnlessTheyGiveAResult) {
  expect_layouts("x = input f32[n,8]; a = exp x; b = abs x; y = concat a b 1; return y, b",
                 "group [a] outputs [a] loops [0,1]; group [b] outputs [b] loops [0,1]",
                 "layout a in y; layout b [0,1]; layout y [0,1]");
}

std::string scatter(const std::string& results) {
  return R"(x = input f32[n,8]; u = input f32[1,8]; i = input i64[1,1]; e = exp x
            y = scatter e u i [-1,1] add; return )" +
         results;
}

TEST(Layout, AScatterOverwritesOnlyWhatNothingElseReads) {
  const std::string group = "group [e] outputs [e] loops [0,1]";
  expect_layouts(scatter("y"), group, "layout e [0,1]; layout y in e");
  expect_layouts(scatter("y, e"), group, "layout e [0,1]; layout y [0,1]");
}

TEST(Layout, OnlyPixelsThatWouldCrowdTheCacheGetAGap) {
  for (const auto& [channels, gap] : {std::pair("256", " gap 16"), std::pair("96", "")}) {
    expect_layouts(std::string("x = input f32[1,") + channels + R"(,4,4]; e = exp x
                   p = window_reduce e max [2,2] [2,2] [1,1] [0,0] : f32[1,)" +
                       channels + ",2,2]; return p",
                   "group [e] outputs [e] loops [0,2,3,1]; group [p] outputs [p] loops [0,2,3,1]",
                   std::string("layout e [0,2,3,1]") + gap + "; layout p [0,2,3,1]");
  }
}

TEST(Verify, RefusesWrongGroups) {
  const std::string graph = "x = input f32[8,8]; e = exp x; c = matmul e x; y = add c e; return y";
  verify_fusion(parsed(graph, "group [e] outputs [e]; group [c,y] outputs [y]"));
  for (const char* statements : {
           "group [e] outputs [e]; group [c] outputs [c]",      // Nothing computes y.
           "group [e,c,y] outputs [y]",                         // The matmul reads e from memory.
           "group [e] outputs [e]; group [y,c] outputs [y]",    // Out of order.
           "group [e] outputs [e]; group [c,y] outputs [c]",    // The result is not stored.
           "group [e,y] outputs [y,e]; group [c] outputs [c]",  // A cycle.
           "group [e] outputs [e]; group [c] outputs [c]; group [y] outputs [y]; attention [e,c,y]",
       })
    EXPECT_THROW(verify_fusion(parsed(graph, statements)), InternalError) << statements;
}

TEST(Verify, RefusesWrongLayouts) {
  const auto verify = [](const std::string& graph, const std::string& statements) {
    verify_layouts(parsed(graph, "group [e] outputs [e] loops [0,1]\n" + statements), generator());
  };
  verify(scatter("y, e"), "layout e [0,1]; layout y [0,1]");
  for (const char* statements :
       {"layout e [0,1]; layout y in e", "layout e [0,0]; layout y [0,1]", "layout e [0,1]",
        "layout y [0,1]", "layout e [1,0]; layout y [0,1]", "layout e in y; layout y [0,1]"})
    EXPECT_THROW(verify(scatter("y, e"), statements), InternalError) << statements;
  EXPECT_THROW(
      verify("x = input f32[2,3]; e = exp x; t = transpose e [1,0]; y = reshape t [6]; return y",
             "layout e [0,1]"),
      InternalError);
}

TEST(Text, NamesWhatItCannotRead) {
  for (const char* statements :
       {"group [z] outputs [z]", "group [] outputs []", "layout e", "attention [e]", "order [e]",
        "fuse [e]", "offload [x]", "inlined exp [x] [] [e]"})
    EXPECT_THROW(parsed("x = input f32[2]; e = exp x; return e", statements), Error) << statements;
}

}  // namespace
}  // namespace onnxc::opt
