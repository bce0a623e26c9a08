// A weight that activations are multiplied by, or look rows up in. Blocks need not know whether it
// is held narrow, or has a low-rank update.
#pragma once

#include "frontends/nn/ModelBuilder.h"
#include "runtime/tensors/WeightName.h"

namespace mw {

class Matrix {
public:
  struct Spec {
    /// Within the current module.
    std::string name = "weight";
    MatrixKind kind = MatrixKind::Projection;
    /// In letters. The matrices of experts have an 'x' before these.
    std::string input, output;
    /// Whether it is stored as [input, output].
    bool inputsFirst = false;
    /// The sizes of the output's letters, if they are not the model's.
    std::optional<Shape> outputShape = {};
    /// If it is some rows of a stored tensor: which, and of how many.
    std::optional<std::pair<WeightName::Rows, int64_t>> rows = {};
    /// Of experts: the parameter that an adapter targets, and which half of its outputs this is, if
    /// it is the gate's or the other projection's alone.
    std::string adaptedAs = {};
    std::optional<int64_t> adaptedHalf = {};
  };

  /// The current layer's, in the current module.
  Matrix(ModelBuilder &b, const Spec &spec);

  /// Some indices of one letter of the output, which is then spelt `letters`.
  Matrix part(char letter, int64_t first, int64_t count, const std::string &letters) const;

  /// The einsum of `x`, spelt `from`, with this matrix. With `experts`, "blc", it is grouped by
  /// them.
  Value multiply(Value x, const std::string &from, const std::string &to, Type element = {},
                 Value experts = {}) const;
  /// The rows at `indices`, which are "l" or "bl".
  Value lookUp(Value indices) const;

private:
  struct Lettered {
    Value value;
    std::string letters;
  };

  void declareWeights(const Spec &spec);
  void declareUpdate(const Spec &spec, const LowRank &update);
  void recordMerged(const Spec &spec) const;
  Value dequantize(Value bytes, Value ofGroups) const;
  Value contract(const Lettered &x, const Lettered &weight, const std::string &to, Type element,
                 Value experts) const;

  ModelBuilder &b;
  std::string output;
  /// If there are scales, the weights are codes. Their last letter then counts groups, and they
  /// have one more dimension.
  Lettered weights, scales;
  CodeType codeType = CodeType::Int8;
  /// A and B of the update, if there is one.
  Lettered inputFactor, outputFactor;
  double updateScale = 1;
};

} // namespace mw
