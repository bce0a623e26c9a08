// What an ONNX file says, as plain values, so that only its reader sees Protobuf.
#pragma once

#include "runtime/tensors/StoredTensor.h"
#include "support/UnsupportedOps.h"

#include <filesystem>
#include <variant>

namespace mw::onnx {

constexpr int64_t kOldestOpset = 13, kNewestOpset = 25;
/// With every function inlined.
constexpr int64_t kMaxNodes = 200'000;
/// Of graphs in attributes and of calls of functions.
constexpr int kMaxNesting = 16;
constexpr size_t kMaxRank = 12;
constexpr int64_t kMaxDimension = int64_t{1} << 40, kMaxElements = int64_t{1} << 48;

struct Graph;

/// In a function, stands for this attribute of the call.
struct Reference {
  std::string name;
};

/// The first case is for the kinds that no supported op takes.
using Attribute =
    std::variant<std::monostate, int64_t, double, std::string, std::vector<int64_t>,
                 std::vector<double>, StoredTensor, std::shared_ptr<Graph>, Reference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  /// Outside the standard domain, it is qualified: "com.microsoft.BiasGelu".
  std::string op;
  /// Its own name, or else that of its first output.
  std::string name;
  /// An empty name leaves an optional one out.
  std::vector<std::string> inputs, outputs;
  Attributes attributes;
};

struct Input {
  /// A size, or the name of one. The name is empty if the size is unknown and has none.
  using Dimension = std::variant<int64_t, std::string>;

  std::string name;
  DType dtype = DType::F32;
  std::optional<std::vector<Dimension>> shape;
};

struct Graph {
  std::vector<Input> inputs;
  StoredTensors initializers;
  std::vector<Node> nodes;
  std::vector<std::string> outputs;
};

struct Function {
  std::vector<std::string> parameters;
  Attributes defaults;
  Graph body;
};

struct ModelFile {
  int64_t opset = 0;
  Graph graph;
  /// By what their calls have as `Node::op`.
  std::map<std::string, Function> functions;
  /// The tensors that are missing above, since they hold an unsupported type.
  UnsupportedOps unsupported;
};

/// Maps the file and its external data, and reads no large tensor. Throws an InputError.
ModelFile readModelFile(const std::filesystem::path &path);

/// Of a `TensorProto.DataType`. Nothing if it is not supported.
std::optional<DType> toDType(int64_t dataType);
std::string nameOfDataType(int64_t dataType);

/// Whether a tensor of this shape is within the limits above. It may be empty.
bool isWithinLimits(std::span<const int64_t> shape);
std::string describeLimits();

} // namespace mw::onnx
