// How an op's dimensions are made of factors. This is all that propagation and resharding know of
// an op.
#pragma once

#include "ir/Subscripts.h"
#include "sharding/Sharding.h"

#include "llvm/ADT/SmallVector.h"
#include "mlir/IR/Operation.h"

namespace mw {

/// What it takes to compute an op on a part of a factor.
enum class FactorKind : uint8_t {
  Parallel,   ///< Nothing: the parts are independent.
  Reduced,    ///< A result without it is partial, and the rule's combiner merges the parts.
  Merged,     ///< A result without it is whole: the op merges the parts itself, across devices.
  Indexed,    ///< A part serves the indices that fall into it. A result without it is partial.
  Windowed,   ///< A part needs elements of its neighbours. The size may differ between tensors.
  Scanned,    ///< A part needs a summary of those before it. A result without it is partial.
  Gathered,   ///< The op needs all of it, but its results are best sharded as its operands are.
  Dispatched, ///< Rows travel to the part that they name, so it may share mesh axes with them.
  Whole,      ///< It cannot be done.
};

struct Factor {
  int64_t size;
  FactorKind kind = FactorKind::Parallel;

  /// Whether the op can run on a shard of it.
  bool isShardable() const { return kind != FactorKind::Gathered && kind != FactorKind::Whole; }
};

/// The factors whose product a dimension is, major first. A dimension of size 1 may have none.
using DimFactors = llvm::SmallVector<unsigned, 2>;
using TensorFactors = llvm::SmallVector<DimFactors>;

/// "ik,kj->ij" has the factors i, j and k, of which k is reduced. A reshape of [6, 4] to [2, 12]
/// has a = 2, b = 3 and c = 4, with the operand [ab, c] and the result [a, bc].
struct FactorRule {
  llvm::SmallVector<Factor> factors;
  /// The operands, and then the results.
  llvm::SmallVector<TensorFactors, 3> tensors;
  Combiner combiner = Combiner::Sum;

  unsigned addFactor(int64_t size, FactorKind kind = FactorKind::Parallel) {
    factors.push_back({size, kind});
    return factors.size() - 1;
  }

  /// Adds a tensor whose dimension i is factor `indices[i]`.
  void addTensor(llvm::ArrayRef<unsigned> indices);

  /// Adds the op's first tensors, which `words` spell. `letters` has one for each factor, which
  /// takes its size from them.
  void addLetteredTensors(mlir::Operation *op, llvm::StringRef letters,
                          llvm::ArrayRef<llvm::StringRef> words);

  /// The rule of `count` tensors that all have a parallel factor for each dimension of `shape`.
  static FactorRule elementwise(llvm::ArrayRef<int64_t> shape, size_t count);
  /// The rule of an op whose tensors match dimension for dimension, with `dims` of the given kind.
  static FactorRule matching(mlir::Operation *op, llvm::ArrayRef<int64_t> dims = {},
                             FactorKind kind = FactorKind::Parallel);
  /// A factor for each letter. Those that the result lacks are of the kind `absent`.
  static FactorRule lettered(mlir::Operation *op, const Subscripts &subscripts, FactorKind absent);
};

/// The rule of an elementwise op, of a constant, or of an op with the factor interface.
std::optional<FactorRule> getFactorRule(mlir::Operation *op);

/// An op's operands and then its results: the tensors of its rule.
llvm::SmallVector<mlir::Value> getTensors(mlir::Operation *op);

} // namespace mw
