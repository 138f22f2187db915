#include "unit/frontend/importer/model_text.h"

#include <cctype>
#include <stdexcept>
#include <string>

namespace onnxc::frontend {
namespace {

using AttributeType = onnx::Attribute::Type;

bool is_number(const std::string& word) { return std::isdigit(word[0]) != 0 || word[0] == '-'; }

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  onnx::Model model() {
    onnx::Model model = {.ir_version = 10};
    model.opsets = {{"", accept("opset") ? std::stoll(next()) : 21}};
    while (accept("function")) model.functions.push_back(function());
    model.graph = graph();
    return model;
  }

  Tensor tensor() {
    const onnx::ValueType declared = type();
    Extents extents;
    for (const onnx::Dimension& dim : declared.shape.value()) extents.push_back(dim.value.value());
    std::vector<double> floats;
    std::vector<int64_t> integers;
    for (const std::string& word : list("{", "}")) {
      floats.push_back(std::stod(word));
      if (!is_float(*declared.dtype)) integers.push_back(std::stoll(word));
    }
    return is_float(*declared.dtype) ? Tensor::of_floats(*declared.dtype, extents, floats)
                                     : Tensor::of_integers(*declared.dtype, extents, integers);
  }

 private:
  std::string next() {
    constexpr std::string_view kBlanks = " \n;,";
    constexpr std::string_view kEnds = " \n;,()[]{}=:@";
    rest_.remove_prefix(std::min(rest_.find_first_not_of(kBlanks), rest_.size()));
    const std::string word(rest_.substr(0, std::max<size_t>(rest_.find_first_of(kEnds), 1)));
    if (word.empty()) throw std::invalid_argument("the text ends early");
    rest_.remove_prefix(word.size());
    return word;
  }

  bool accept(std::string_view word) {
    const std::string_view before = rest_;
    if (rest_.find_first_not_of(" \n;") != std::string_view::npos && next() == word) return true;
    rest_ = before;
    return false;
  }

  // Names up to `close`, or to the end of the text.
  std::vector<std::string> names(std::string_view close) {
    std::vector<std::string> words;
    while (!rest_.empty() && !accept(close)) words.push_back(accept("_") ? "" : next());
    return words;
  }

  std::vector<std::string> list(std::string_view open, std::string_view close) {
    if (!accept(open)) throw std::invalid_argument("expected a list at " + std::string(rest_));
    return names(close);
  }

  onnx::ValueType type() {
    onnx::ValueType type = {.dtype = dtype_from_name(next())};
    const std::vector<std::string> dims = list("[", "]");
    if (dims == std::vector<std::string>{"*"}) return type;
    type.shape.emplace();
    for (const std::string& dim : dims) {
      type.shape->push_back(is_number(dim) ? onnx::Dimension{std::stoll(dim)}
                                           : onnx::Dimension{.name = dim == "?" ? "" : dim});
    }
    return type;
  }

  onnx::Attribute attribute() {
    onnx::Attribute result = {.name = next()};
    accept("=");
    if (accept("@")) {
      result.reference = next();
    } else if (accept("{")) {
      result.type = AttributeType::Graph;
      result.graphs = {std::make_shared<onnx::Graph>(graph())};
    } else if (accept("[")) {
      result.type = AttributeType::Ints;
      for (const std::string& word : names("]")) result.ints.push_back(std::stoll(word));
    } else if (const std::string word = next(); !is_number(word)) {
      result.type = AttributeType::String;
      result.strings = {word};
    } else if (word.find('.') != std::string::npos) {
      result.type = AttributeType::Float;
      result.floats = {std::stof(word)};
    } else {
      result.type = AttributeType::Int;
      result.ints = {std::stoll(word)};
    }
    return result;
  }

  // They end with the statement.
  std::vector<onnx::Attribute> attributes() {
    std::vector<onnx::Attribute> all;
    while (rest_.starts_with(' ') && !rest_.starts_with(" {")) all.push_back(attribute());
    return all;
  }

  onnx::Node node() {
    onnx::Node node = {.outputs = names("=")};
    if (node.outputs.size() > 1 && node.outputs[1] == ":") {
      node.name = node.outputs[0];
      node.outputs.erase(node.outputs.begin(), node.outputs.begin() + 2);
    }
    node.op_type = next();
    node.inputs = list("(", ")");
    node.attributes = attributes();
    return node;
  }

  onnx::Graph graph() {
    onnx::Graph graph;
    while (!accept("return")) {
      if (accept("input")) {
        graph.inputs.push_back({next(), type()});
      } else if (accept("const")) {
        graph.initializers.push_back({next(), tensor()});
      } else {
        graph.nodes.push_back(node());
      }
    }
    for (const std::string& name : names("}")) graph.outputs.push_back({name});
    return graph;
  }

  onnx::Function function() {
    onnx::Function function = {.name = next(), .inputs = list("(", ")")};
    function.defaults = attributes();
    accept("{");
    const onnx::Graph body = graph();
    function.nodes = body.nodes;
    for (const onnx::ValueInfo& output : body.outputs) function.outputs.push_back(output.name);
    return function;
  }

  std::string_view rest_;
};

}  // namespace

onnx::Model parse_model_text(std::string_view text) { return Parser(text).model(); }
Tensor parse_tensor_text(std::string_view text) { return Parser(text).tensor(); }

}  // namespace onnxc::frontend
