// Which matrices of a model are held narrow, and which get a low-rank update.
#pragma once

#include "runtime/tensors/NarrowName.h"

#include <map>
#include <set>

namespace mw {

enum class MatrixKind : uint8_t { Projection, Experts, Router, Embedding, Head };

struct Narrowing {
  /// What the checkpoint has, by its config: FP8 in blocks of this size, or MXFP4.
  std::optional<NarrowFormat> stored;
  int64_t blockRows = 128, blockColumns = 128;
  /// What other matrices are narrowed to.
  std::optional<NarrowFormat> asked;
};

/// LoRA adds `scale` B A to a matrix, where A has `rank` rows.
struct LowRank {
  /// The module that has A and B, with braces for the layer.
  std::string module;
  int64_t rank;
  double scale;
};

/// A matrix goes by the name that transformers gives its module, with "{}" for the layer. For
/// experts it is that of a parameter: "experts.gate_up_proj" or "experts.down_proj".
class Adapter {
public:
  virtual ~Adapter() = default;
  virtual std::optional<LowRank> updateOf(const std::string &matrix, MatrixKind kind) = 0;
  /// After the model is built. Throws an InputError if some of the adapter has found no matrix.
  virtual void requireAllUsed() const = 0;
};

} // namespace mw
