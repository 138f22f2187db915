// The primitive IR as text. Statements end at a line break or a semicolon; `#` starts a comment.
//
//   x = input f32[n,3,8]; t = transpose x [2,0,1]; y = exp t; return y
//
// A primitive is `NAME = OP OPERANDS FIELDS : TYPE`, with its fields in the order of its struct,
// and then `binds [n:0,k:value]` and origins such as `@3`. Element-wise operations go by their own
// names. With a type it is added as it stands. Without one it goes through the builder, and what
// that cannot infer follows the fields:
//
//   reshape x [n,24]        broadcast x [n,4]        cast x f16        iota [n]
//   slice x STARTS STEPS SIZES                       pad x fill BEFORE AFTER
//   gather x ids FOLLOWS SHAPE                       convolution x w WINDOW GROUPS SPATIAL
//
// The other statements:
//
//   c = constant f32[2] [1,2]        Or one number for all elements, or base64"...".
//   t = if c { ... } { ... }         Likewise `loop` and `composite`. A region ends in `return`.
//   r = result t 0 : i64[2,k]        An input or a result binds the extents that are still unbound.
//   (a, b) = if c { ... } { ... }    Through the builder, which adds the results.
//   guard n-1 shape-mismatch ["n is ",""] [n]
//   require n == 2*m                 Or `>=`. Through the builder.
//   symbol n [0,4096] "meaning"      Optional. Symbols are numbered as they appear.
//   dim $0 = max(n-2,0)/2            A shared expression.
//   node 3 "conv1" "Conv" 13         What `@3` stands for.
//
// Programs store this text, so what parses today must always parse.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"
#include "ir/text/scanner.h"

namespace onnxc::inline ir {

struct PrintOptions {
  bool origins = true;           // The source nodes of each primitive.
  bool large_constants = false;  // If not, they are elided, and the text does not parse back.
};

// Prints what `run_order` keeps. With all options on, parsing loses nothing that a run needs.
// `names` gets the name of each value by its id, which is empty if it is not printed.
std::string print_graph(const Graph& graph, PrintOptions options = {},
                        std::vector<std::string>* names = nullptr);

// Result types may be left out where the builder can infer them. Throws Kind::BadIrText.
std::unique_ptr<Graph> parse_graph(std::string_view text);

// The same for a graph that other statements follow: it stops after the last `return`. `names` gets
// those of all regions; of two values with one name, the outer or the later.
using ValueNames = std::unordered_map<std::string, ValueId>;
std::unique_ptr<Graph> parse_graph(text::Scanner& in, ValueNames* names = nullptr);

}  // namespace onnxc::inline ir
