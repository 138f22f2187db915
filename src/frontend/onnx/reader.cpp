// Turns the messages of a ModelProto into a Model. Whether the graph makes sense is checked later.
#include <fmt/core.h>

#include <array>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/support/diagnostic.h"
#include "base/support/file.h"
#include "base/support/fp_mode_and_stack.h"
#include "frontend/onnx/external_data.h"
#include "frontend/onnx/identify.h"
#include "frontend/onnx/model_files.h"
#include "frontend/onnx/schema.h"
#include "frontend/onnx/tensor_proto.h"
#include "frontend/onnx/watched_files.h"
#include "frontend/onnx/wire.h"

namespace onnxc::frontend::onnx {
namespace {

// Protobuf's own limit on nesting stops other tools at about half of this.
constexpr int kMaxGraphDepth = 64;
// A node takes two bytes of a file, and a hundred times that in memory.
constexpr int64_t kMaxNodes = int64_t{1} << 20;
constexpr int64_t kFirstIrWithOpsets = 3;

using Type = Attribute::Type;

struct AttributeKind {
  uint32_t field;
  int64_t number;  // In AttributeProto.AttributeType.
  Type type;
};

constexpr auto kAttributeKinds = std::to_array<AttributeKind>({
    {AttributeField::kFloat, 1, Type::Float},
    {AttributeField::kInt, 2, Type::Int},
    {AttributeField::kString, 3, Type::String},
    {AttributeField::kTensor, 4, Type::Tensor},
    {AttributeField::kGraph, 5, Type::Graph},
    {AttributeField::kFloats, 6, Type::Floats},
    {AttributeField::kInts, 7, Type::Ints},
    {AttributeField::kStrings, 8, Type::Strings},
    {AttributeField::kTensors, 9, Type::Tensors},
    {AttributeField::kGraphs, 10, Type::Graphs},
    {AttributeField::kSparseTensor, 11, Type::Tensor},
    {AttributeField::kSparseTensors, 12, Type::Tensors},
    {AttributeField::kValueType, 13, Type::ValueType},
    {AttributeField::kValueTypes, 14, Type::ValueTypes},
});

Type declared_type(int64_t number) {
  for (const AttributeKind& kind : kAttributeKinds)
    if (kind.number == number) return kind.type;
  return Type::Undefined;
}

Type type_held_by(uint32_t field) {
  for (const AttributeKind& kind : kAttributeKinds)
    if (kind.field == field) return kind.type;
  return Type::Undefined;
}

// Writers with proto3 rules leave out a zero or an empty string.
void fill_omitted_value(Attribute& attribute) {
  if (attribute.type == Type::Float) attribute.floats = {0};
  if (attribute.type == Type::Int) attribute.ints = {0};
  if (attribute.type == Type::String) attribute.strings = {""};
}

bool values_fit_type(const Attribute& attribute) {
  const Type type = attribute.type;
  return (type != Type::Float || attribute.floats.size() == 1) &&
         (type != Type::Int || attribute.ints.size() == 1) &&
         (type != Type::String || attribute.strings.size() == 1) &&
         (type != Type::Tensor || attribute.tensors.size() == 1) &&
         (type != Type::Graph || attribute.graphs.size() == 1) &&
         (type != Type::ValueType || attribute.value_types.size() == 1);
}

std::string parse_domain(std::string_view domain) {
  return std::string(domain == "ai.onnx" ? "" : domain);
}

Opset parse_opset(std::string_view message) {
  Opset opset;
  for (FieldReader field(message); field.next();) {
    if (field.number() == OpsetField::kDomain) opset.domain = parse_domain(field.bytes());
    if (field.number() == OpsetField::kVersion) opset.version = field.integer();
  }
  return opset;
}

ValueInfo parse_value_info(std::string_view message) {
  ValueInfo info;
  for (FieldReader field(message); field.next();) {
    if (field.number() == ValueInfoField::kName) info.name = field.bytes();
    if (field.number() == ValueInfoField::kType) info.type = parse_type(field.bytes());
  }
  return info;
}

std::string attribute_label(const Attribute& attribute, const std::string& holder) {
  return fmt::format("attribute '{}' of '{}'", printable(attribute.name), printable(holder));
}

// Parses the messages that may hold tensors or graphs.
class Parser {
 public:
  Parser(TensorStorage storage, const Substitutes& substitutes)
      : storage_(std::move(storage)), given_(substitutes.constants) {}

  Model parse_model(std::string_view message) {
    require_model(message);
    Model model;
    for (FieldReader field(message); field.next();) {
      const uint32_t number = field.number();
      if (number == ModelField::kIrVersion) model.ir_version = field.integer();
      if (number == ModelField::kProducer) model.producer = field.bytes();
      if (number == ModelField::kDomain) model.domain = field.bytes();
      if (number == ModelField::kVersion) model.version = field.integer();
      if (number == ModelField::kDescription) model.description = field.bytes();
      if (number == ModelField::kGraph)  // Nested graphs need much stack.
        model.graph = with_fp_mode_and_stack([&] { return parse_graph(field.bytes()); });
      if (number == ModelField::kOpset) model.opsets.push_back(parse_opset(field.bytes()));
      if (number == ModelField::kMetadata) model.metadata.push_back(field.entry());
      if (number == ModelField::kFunction)
        model.functions.push_back(
            with_fp_mode_and_stack([&] { return parse_function(field.bytes()); }));
    }
    if (model.opsets.empty()) {
      // The opsets follow the graph in the file.
      if (model.ir_version >= kFirstIrWithOpsets)
        throw Error(Kind::DamagedModel, "it imports no opset, so it may be truncated");
      model.opsets.push_back({.domain = "", .version = 1});
    }
    return model;
  }

 private:
  void parse_attribute_value(const FieldReader& field, Attribute& attribute,
                             const std::string& holder) {
    const auto role = [&] { return "in " + attribute_label(attribute, holder) + ", the tensor"; };
    switch (field.number()) {
      case AttributeField::kFloat:
      case AttributeField::kFloats:
        field.append_to(attribute.floats);
        break;
      case AttributeField::kInt:
      case AttributeField::kInts:
        field.append_to(attribute.ints);
        break;
      case AttributeField::kString:
      case AttributeField::kStrings:
        attribute.strings.emplace_back(field.bytes());
        break;
      case AttributeField::kTensor:
      case AttributeField::kTensors:
        attribute.tensors.push_back(parse_tensor(field.bytes(), storage_, role()).tensor);
        break;
      case AttributeField::kSparseTensor:
      case AttributeField::kSparseTensors:
        attribute.tensors.push_back(parse_sparse_tensor(field.bytes(), storage_, role()).tensor);
        break;
      case AttributeField::kGraph:
      case AttributeField::kGraphs:
        attribute.graphs.push_back(std::make_shared<const Graph>(parse_graph(field.bytes())));
        break;
      case AttributeField::kValueType:
      case AttributeField::kValueTypes:
        attribute.value_types.push_back(parse_type(field.bytes()));
        break;
      default:
        ONNXC_UNREACHABLE();
    }
  }

  Attribute parse_attribute(std::string_view message, const std::string& holder) {
    Attribute attribute;
    Type held = Type::Undefined;
    for (FieldReader field(message); field.next();) {
      if (field.number() == AttributeField::kName) attribute.name = field.bytes();
      if (field.number() == AttributeField::kReference) attribute.reference = field.bytes();
      if (field.number() == AttributeField::kType) attribute.type = declared_type(field.integer());
      if (const Type type = type_held_by(field.number()); type != Type::Undefined) {
        held = type;
        parse_attribute_value(field, attribute, holder);
      }
    }
    if (attribute.type == Type::Undefined) attribute.type = held;  // The first IR version has none.
    if (!attribute.reference.empty()) return attribute;
    if (held == Type::Undefined) fill_omitted_value(attribute);
    if (!values_fit_type(attribute)) {
      throw Error(Kind::InvalidAttribute, attribute_label(attribute, holder) +
                                              " does not hold one value of its declared type");
    }
    return attribute;
  }

  Node parse_node(std::string_view message) {
    if (++node_count_ > kMaxNodes)
      throw Error(Kind::LimitExceeded, fmt::format("it has more than {} nodes", kMaxNodes));
    Node node;
    for (FieldReader field(message); field.next();) {
      const uint32_t number = field.number();
      if (number == NodeField::kInput) node.inputs.emplace_back(field.bytes());
      if (number == NodeField::kOutput) node.outputs.emplace_back(field.bytes());
      if (number == NodeField::kName) node.name = field.bytes();
      if (number == NodeField::kOpType) node.op_type = field.bytes();
      if (number == NodeField::kDomain) node.domain = parse_domain(field.bytes());
      if (number == NodeField::kOverload) node.overload = field.bytes();
      if (number == NodeField::kAttribute) {
        node.attributes.push_back(
            parse_attribute(field.bytes(), node.name.empty() ? node.op_type : node.name));
      }
    }
    return node;
  }

  std::optional<Tensor> given_for(const std::string& name, std::optional<DType> own) const {
    const auto found = given_.find(name);
    if (found == given_.end()) return std::nullopt;
    if (own && found->second.dtype() != *own) {
      throw Error({.kind = Kind::BadArgument,
                   .message = fmt::format("the initializer that is given for '{}' has another type",
                                          printable(name)),
                   .found = describe(found->second),
                   .expected = fmt::format("elements of {}", name_of(*own))});
    }
    return found->second;
  }

  // The elements of one that is replaced are not read: its external data may well be absent.
  NamedTensor parse_initializer(std::string_view message) const {
    std::string name;
    std::optional<DType> dtype;
    for (FieldReader field(message); !given_.empty() && field.next();) {
      if (field.number() == TensorField::kName) name = field.bytes();
      if (field.number() == TensorField::kDataType) dtype = dtype_from_onnx(field.integer());
    }
    if (std::optional<Tensor> given = given_for(name, dtype)) return {name, std::move(*given)};
    return parse_tensor(message, storage_, "initializer");
  }

  // To ONNX Runtime, a Constant is an initializer.
  void substitute_constant(Node& node) const {
    if (node.op_type != "Constant" || !node.domain.empty() || node.outputs.size() != 1 ||
        node.attributes.size() != 1)
      return;
    Attribute& value = node.attributes.front();
    DType own = value.floats.empty() ? DType::I64 : DType::F32;
    if (!value.strings.empty()) own = DType::String;
    if (!value.tensors.empty()) own = value.tensors.front().dtype();
    if (const std::optional<Tensor> given = given_for(node.outputs.front(), own))
      value = {.name = "value", .type = Type::Tensor, .tensors = {*given}};
  }

  Graph parse_graph(std::string_view message) {
    if (++graph_depth_ > kMaxGraphDepth) {
      throw Error(Kind::LimitExceeded,
                  fmt::format("its graphs are nested more than {} deep", kMaxGraphDepth));
    }
    Graph graph;
    for (FieldReader field(message); field.next();) {
      const uint32_t number = field.number();
      if (number == GraphField::kName) graph.name = field.bytes();
      if (number == GraphField::kDescription) graph.description = field.bytes();
      if (number == GraphField::kNode)
        substitute_constant(graph.nodes.emplace_back(parse_node(field.bytes())));
      if (number == GraphField::kInput) graph.inputs.push_back(parse_value_info(field.bytes()));
      if (number == GraphField::kOutput) graph.outputs.push_back(parse_value_info(field.bytes()));
      if (number == GraphField::kValueInfo)
        graph.value_info.push_back(parse_value_info(field.bytes()));
      if (number == GraphField::kInitializer)
        graph.initializers.push_back(parse_initializer(field.bytes()));
      if (number == GraphField::kSparseInitializer) {
        const auto [name, own] = parse_sparse_tensor(field.bytes(), storage_, "initializer");
        graph.initializers.push_back({name, given_for(name, own.dtype()).value_or(own)});
      }
    }
    --graph_depth_;
    return graph;
  }

  Function parse_function(std::string_view message) {
    Function function;
    for (FieldReader field(message); field.next();) {
      const uint32_t number = field.number();
      if (number == FunctionField::kName) function.name = field.bytes();
      if (number == FunctionField::kDomain) function.domain = parse_domain(field.bytes());
      if (number == FunctionField::kOverload) function.overload = field.bytes();
      if (number == FunctionField::kInput) function.inputs.emplace_back(field.bytes());
      if (number == FunctionField::kOutput) function.outputs.emplace_back(field.bytes());
      if (number == FunctionField::kParameter) function.parameters.emplace_back(field.bytes());
      if (number == FunctionField::kNode) function.nodes.push_back(parse_node(field.bytes()));
      if (number == FunctionField::kOpset) function.opsets.push_back(parse_opset(field.bytes()));
      if (number == FunctionField::kDefault)
        function.defaults.push_back(parse_attribute(field.bytes(), function.name));
    }
    return function;
  }

  TensorStorage storage_;
  const decltype(Substitutes::constants)& given_;
  int graph_depth_ = 0;
  int64_t node_count_ = 0;
};

// So that they count wherever models are told apart.
void add_as_files(const decltype(Substitutes::constants)& constants, ModelFiles& source) {
  if (constants.empty()) return;
  Model holder;
  for (const auto& [name, tensor] : constants) holder.graph.initializers.push_back({name, tensor});
  const ModelFiles held = as_files(std::move(holder));
  source.files.insert(source.files.end(), held.files.begin(), held.files.end());
}

}  // namespace

Model read_model(const std::string& path) { return read_model_files(path).model; }

std::shared_ptr<const MappedFile> open_model(const std::string& path) {
  try {
    std::error_code absent;
    const auto bytes = static_cast<int64_t>(std::filesystem::file_size(path, absent));
    return open_watched(path, !absent && !is_worth_copying(bytes, 0));
  } catch (const Error& error) {
    throw reading_error(error, path);
  }
}

ModelFiles read_model_files(const std::string& path) {
  return parse_model_file(open_model(path), path);
}

ModelFiles parse_model_file(const std::shared_ptr<const MappedFile>& file, const std::string& path,
                            const Substitutes& substitutes) {
  try {
    const std::string& folder = substitutes.data_folder;
    ExternalData external(folder.empty() ? path : folder + "/.", substitutes.data_files);
    Parser parser({.owner = file, .external = external}, substitutes);
    const auto parse = [&] { return parser.parse_model(file->text()); };
    ModelFiles source{while_intact({&file, 1}, parse), {file}};
    std::unordered_map<const MappedFile*, size_t> numbers;
    for (const std::shared_ptr<const MappedFile>& used : external.used()) {
      const auto [number, is_new] = numbers.try_emplace(used.get(), source.files.size());
      if (is_new) source.files.push_back(used);
      source.file_of_location.push_back(number->second);
    }
    if (source.files.size() > 1) require_one_version(source.files);
    add_as_files(substitutes.constants, source);
    source.data_paths = external.real_paths();
    source.path = path;
    return source;
  } catch (const Error& error) {
    throw reading_error(error, path.empty() ? "<model in memory>" : path);
  }
}

Model parse_model(std::string_view bytes, std::shared_ptr<const void> owner) {
  return parse_model_file(MappedFile::borrow(std::as_bytes(std::span(bytes)), std::move(owner)))
      .model;
}

}  // namespace onnxc::frontend::onnx
