// Parses an ONNX file.
//
// Protobuf copies every string that it parses, and a tensor's bytes are one. So the messages on the
// way to an initializer are taken apart here, and those bytes stay in the mapped file.
#include "runtime/onnx/ExternalData.h"
#include "runtime/onnx/Graph.h"

#include <google/protobuf/io/coded_stream.h>
#include <onnx/onnx_pb.h>

#include <cstring>

namespace proto = ::onnx;

namespace mw::onnx {
namespace {

using Bytes = std::string_view;

/// Fields that are newer than Debian's Protobuf types.
constexpr int kNodeOverload = 8, kFunctionDefaults = 11, kFunctionOverload = 13;

std::string qualify(const std::string &domain, const std::string &op, Bytes overload) {
  return (domain.empty() || domain == "ai.onnx" ? op : domain + "." + op) +
         (overload.empty() ? "" : ":" + std::string(overload));
}

std::vector<Bytes> newerField(const google::protobuf::UnknownFieldSet &fields, int number) {
  std::vector<Bytes> found;
  for (int index = 0; index < fields.field_count(); ++index)
    if (const auto &field = fields.field(index);
        field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED)
      found.emplace_back(field.length_delimited());
  return found;
}

Bytes lastOf(const std::vector<Bytes> &values) { return values.empty() ? Bytes() : values.back(); }

class Reader {
public:
  explicit Reader(const std::filesystem::path &path) : file(path), external(file) {}
  ModelFile read() &&;

private:
  template <typename Message>
  Message parse(Bytes bytes) const {
    Message message;
    if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
      file.refuse("holds an " + message.GetTypeName() +
                  " that is damaged, or whose graphs are nested more than " +
                  std::to_string(kMaxNesting) + " deep");
    return message;
  }

  std::string without(Bytes message, const std::function<bool(int, Bytes)> &take) const;
  Graph readMainGraph(Bytes bytes);
  void readInto(Graph &graph, const proto::GraphProto &message, int depth);
  void readInput(Graph &graph, const proto::ValueInfoProto &message);
  void readInitializer(Graph &graph, const proto::TensorProto &message,
                       std::optional<Bytes> mapped);
  void readFunction(const proto::FunctionProto &message);
  Node readNode(const proto::NodeProto &message, int depth);
  Attribute readAttribute(const proto::AttributeProto &message, const std::string &node, int depth);
  std::optional<StoredTensor> readTensor(const proto::TensorProto &message, const std::string &name,
                                         std::optional<Bytes> mapped = std::nullopt);
  std::optional<DType> readType(int64_t dataType, const std::string &tensor);

  MappedFile file;
  ExternalData external;
  ModelFile model;
  int64_t nodes = 0;
};

/// Offers each field that has a length to `take`, and gives the message less those that it took.
std::string Reader::without(Bytes message, const std::function<bool(int, Bytes)> &take) const {
  enum WireType : uint8_t { Varint = 0, Fixed64 = 1, WithLength = 2, Fixed32 = 5 };
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t *>(message.data()),
                                                static_cast<int>(message.size()));
  std::string rest;
  for (size_t start = 0; start < message.size(); start = stream.CurrentPosition()) {
    auto place = [&] { return std::to_string(message.data() + start - file.contents().data()); };
    uint32_t tag = stream.ReadTag(), wire = tag % 8;
    uint64_t number = 0;
    bool sound = tag >= 8 && (wire == Varint || wire == WithLength ? stream.ReadVarint64(&number)
                              : wire == Fixed64 ? stream.Skip(8)
                                                : wire == Fixed32 && stream.Skip(4));
    if (!sound)
      file.refuse(
          "is truncated or damaged, or is not ONNX: no Protobuf field can be read at byte " +
          place());
    if (wire == WithLength) {
      Bytes left = message.substr(stream.CurrentPosition());
      if (number > left.size())
        file.refuse("is truncated: the field at byte " + place() + " has " +
                    std::to_string(number) + " bytes, but only " + std::to_string(left.size()) +
                    " follow");
      stream.Skip(static_cast<int>(number));
      if (take(static_cast<int>(tag / 8), left.substr(0, number)))
        continue;
    }
    rest += message.substr(start, stream.CurrentPosition() - start);
  }
  return rest;
}

ModelFile Reader::read() && {
  if (file.contents().size() > std::numeric_limits<int>::max())
    file.refuse("is larger than Protobuf's limit of 2 GiB; save the model with external data");
  std::optional<Bytes> graph;
  auto message = parse<proto::ModelProto>(without(file.contents(), [&](int field, Bytes bytes) {
    if (field == proto::ModelProto::kGraphFieldNumber)
      graph = bytes;
    return field == proto::ModelProto::kGraphFieldNumber;
  }));
  if (!graph)
    file.refuse("has no graph: it is truncated, or is not an ONNX model");

  for (const proto::OperatorSetIdProto &opset : message.opset_import())
    if (opset.domain().empty() || opset.domain() == "ai.onnx")
      model.opset = opset.version();
  if (model.opset == 0)
    file.refuse("names no version of the standard opset: it may be truncated");
  if (model.opset < kOldestOpset || model.opset > kNewestOpset)
    file.refuse("uses opset " + std::to_string(model.opset) + "; export it with one from " +
                std::to_string(kOldestOpset) + " to " + std::to_string(kNewestOpset));

  model.graph = readMainGraph(*graph);
  for (const proto::FunctionProto &function : message.functions())
    readFunction(function);
  return std::move(model);
}

Graph Reader::readMainGraph(Bytes bytes) {
  Graph graph;
  std::string rest = without(bytes, [&](int field, Bytes element) {
    if (field == proto::GraphProto::kNodeFieldNumber) {
      graph.nodes.push_back(readNode(parse<proto::NodeProto>(element), 0));
      return true;
    }
    if (field != proto::GraphProto::kInitializerFieldNumber)
      return field == proto::GraphProto::kValueInfoFieldNumber;
    std::optional<Bytes> raw;
    auto header = parse<proto::TensorProto>(without(element, [&](int inner, Bytes data) {
      if (inner == proto::TensorProto::kRawDataFieldNumber)
        raw = data;
      return inner == proto::TensorProto::kRawDataFieldNumber;
    }));
    readInitializer(graph, header, raw);
    return true;
  });
  readInto(graph, parse<proto::GraphProto>(rest), 0);
  return graph;
}

void Reader::readInto(Graph &graph, const proto::GraphProto &message, int depth) {
  if (depth > kMaxNesting)
    file.refuse("its graphs are nested more than " + std::to_string(kMaxNesting) + " deep");
  for (const proto::NodeProto &node : message.node())
    graph.nodes.push_back(readNode(node, depth));
  for (const proto::TensorProto &tensor : message.initializer())
    readInitializer(graph, tensor, std::nullopt);
  for (const proto::SparseTensorProto &sparse : message.sparse_initializer())
    model.unsupported.add("a sparse tensor", sparse.values().name());
  for (const proto::ValueInfoProto &input : message.input()) {
    // The inputs of a subgraph take their types from its node, and need not declare them.
    if (depth > 0 && !toDType(input.type().tensor_type().elem_type()))
      graph.inputs.push_back({input.name()});
    else
      readInput(graph, input);
  }
  for (const proto::ValueInfoProto &output : message.output())
    graph.outputs.push_back(output.name());
}

std::optional<DType> Reader::readType(int64_t dataType, const std::string &tensor) {
  std::optional<DType> dtype = toDType(dataType);
  if (!dtype)
    model.unsupported.add("a tensor of " + nameOfDataType(dataType), tensor);
  return dtype;
}

void Reader::readInput(Graph &graph, const proto::ValueInfoProto &message) {
  if (!message.type().has_tensor_type())
    return model.unsupported.add("an input that is not a tensor", message.name());
  const proto::TypeProto::Tensor &type = message.type().tensor_type();
  std::optional<DType> dtype = readType(type.elem_type(), message.name());
  if (!dtype)
    return;
  Input &input = graph.inputs.emplace_back(Input{message.name(), *dtype});
  if (!type.has_shape())
    return;
  std::vector<Input::Dimension> &shape = input.shape.emplace();
  for (const proto::TensorShapeProto::Dimension &dim : type.shape().dim())
    if (dim.has_dim_value() && dim.dim_value() >= 0)
      shape.emplace_back(dim.dim_value());
    else
      shape.emplace_back(dim.dim_param());
}

void Reader::readInitializer(Graph &graph, const proto::TensorProto &message,
                             std::optional<Bytes> mapped) {
  if (std::optional<StoredTensor> tensor = readTensor(message, message.name(), mapped))
    if (!graph.initializers.emplace(message.name(), *tensor).second)
      file.refuse("has two initializers called '" + message.name() + "'");
}

void Reader::readFunction(const proto::FunctionProto &message) {
  Function function{{message.input().begin(), message.input().end()}};
  for (Bytes bytes : newerField(message.unknown_fields(), kFunctionDefaults)) {
    auto attribute = parse<proto::AttributeProto>(bytes);
    function.defaults[attribute.name()] = readAttribute(attribute, message.name(), 0);
  }
  for (const proto::NodeProto &node : message.node())
    function.body.nodes.push_back(readNode(node, 0));
  function.body.outputs.assign(message.output().begin(), message.output().end());
  Bytes overload = lastOf(newerField(message.unknown_fields(), kFunctionOverload));
  model.functions[qualify(message.domain(), message.name(), overload)] = std::move(function);
}

Node Reader::readNode(const proto::NodeProto &message, int depth) {
  if (++nodes > kMaxNodes)
    file.refuse("has more than " + std::to_string(kMaxNodes) + " nodes");
  Bytes overload = lastOf(newerField(message.unknown_fields(), kNodeOverload));
  Node node{qualify(message.domain(), message.op_type(), overload),
            message.name().empty() && message.output_size() > 0 ? message.output(0)
                                                                : message.name(),
            {message.input().begin(), message.input().end()},
            {message.output().begin(), message.output().end()}};
  for (const proto::AttributeProto &attribute : message.attribute())
    node.attributes[attribute.name()] = readAttribute(attribute, node.name, depth);
  return node;
}

Attribute Reader::readAttribute(const proto::AttributeProto &message, const std::string &node,
                                int depth) {
  if (!message.ref_attr_name().empty())
    return Reference{message.ref_attr_name()};
  switch (message.type()) {
  case proto::AttributeProto::INT:
    return message.i();
  case proto::AttributeProto::FLOAT:
    return double{message.f()};
  case proto::AttributeProto::STRING:
    return message.s();
  case proto::AttributeProto::INTS:
    return std::vector<int64_t>(message.ints().begin(), message.ints().end());
  case proto::AttributeProto::FLOATS:
    return std::vector<double>(message.floats().begin(), message.floats().end());
  case proto::AttributeProto::TENSOR:
    if (std::optional<StoredTensor> tensor = readTensor(message.t(), node))
      return *tensor;
    return {};
  case proto::AttributeProto::GRAPH: {
    auto graph = std::make_shared<Graph>();
    readInto(*graph, message.g(), depth + 1);
    return graph;
  }
  default:
    return {};
  }
}

/// The elements of a tensor that lists them as numbers. Narrow ones are the low bytes of an int32.
std::string packNumbers(const proto::TensorProto &message, DType dtype) {
  std::string bytes;
  auto pack = [&](const auto &numbers) {
    for (const auto &number : numbers)
      bytes.append(reinterpret_cast<const char *>(&number), byteWidth(dtype));
  };
  if (dtype == DType::F32)
    pack(message.float_data());
  else if (dtype == DType::F64)
    pack(message.double_data());
  else if (dtype == DType::I64)
    pack(message.int64_data());
  else
    pack(message.int32_data());
  return bytes;
}

std::optional<StoredTensor> Reader::readTensor(const proto::TensorProto &message,
                                               const std::string &name,
                                               std::optional<Bytes> mapped) {
  std::optional<DType> dtype = readType(message.data_type(), name);
  if (!dtype)
    return std::nullopt;
  Shape shape(message.dims().begin(), message.dims().end());
  if (!isWithinLimits(shape))
    file.refuse("'" + name + "' has the shape " + formatShape(shape) + ", but " + describeLimits());
  size_t bytes = elementCount(shape) * byteWidth(*dtype);
  auto inFile = [&](const MappedFile &holder, size_t offset) {
    return StoredTensor::lazy(*dtype, shape, [=] { return holder.share(offset, bytes); });
  };

  if (message.data_location() == proto::TensorProto::EXTERNAL && bytes > 0) {
    std::map<std::string, std::string> entries;
    for (const proto::StringStringEntryProto &entry : message.external_data())
      entries[entry.key()] = entry.value();
    auto [holder, offset] = external.find(name, entries, bytes);
    return inFile(holder, offset);
  }
  auto copy = std::make_shared<std::string>(message.has_raw_data() ? message.raw_data()
                                                                   : packNumbers(message, *dtype));
  if (size_t given = mapped ? mapped->size() : copy->size(); given != bytes)
    file.refuse("'" + name + "' has " + std::to_string(given) + " bytes, but its shape " +
                formatShape(shape) + " needs " + std::to_string(bytes));
  if (mapped)
    return inFile(file, mapped->data() - file.contents().data());
  return StoredTensor::lazy(*dtype, shape, [copy] {
    return std::shared_ptr<std::byte>(copy, reinterpret_cast<std::byte *>(copy->data()));
  });
}

} // namespace

ModelFile readModelFile(const std::filesystem::path &path) { return Reader(path).read(); }

} // namespace mw::onnx
