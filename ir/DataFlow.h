// How tensors pass through loops, branches and other ops with the data-flow interface.
#pragma once

#include "mlir/IR/Operation.h"

namespace mw {

/// One way through such an op. Its sources give their value to its targets, so all of them share
/// their sharding, and in the end their memory.
struct DataFlowEdge {
  enum class Kind : uint8_t {
    Carry,   ///< `operand`, and then each iteration's yield, becomes `argument`, and last `result`.
    Slice,   ///< `argument` is one index of the first dimension of `operand`.
    Stack,   ///< Each iteration's yield is one index of the first dimension of `result`.
    Update,  ///< `result` is `operand`, with each iteration's yield in the place of its `argument`.
    Forward, ///< `result` is `operand`, or the yield of whichever region ran.
  };

  Kind kind;
  /// Those that the kind does not name are null or empty.
  mlir::OpOperand *operand = nullptr;
  mlir::BlockArgument argument;
  llvm::SmallVector<mlir::OpOperand *, 2> yields;
  mlir::OpResult result;

  /// Whether the targets have one dimension more or less than the sources.
  bool changesRank() const {
    return kind == Kind::Slice || kind == Kind::Stack || kind == Kind::Update;
  }
  /// Whether the loop overwrites the operand, whose memory becomes the result's.
  bool overwritesOperand() const { return kind == Kind::Carry || kind == Kind::Update; }
  /// The values of `operand` and `yields`.
  llvm::SmallVector<mlir::Value, 2> sources() const;
  /// `argument` and `result`.
  llvm::SmallVector<mlir::Value, 2> targets() const;
};

/// Empty for an op without the interface.
llvm::SmallVector<DataFlowEdge> getDataFlowEdges(mlir::Operation *op);

/// The edges of an op whose results are what one of its regions yields.
llvm::SmallVector<DataFlowEdge> getYieldedEdges(mlir::Operation *op);

/// The edge of which `target` is the argument or the result, if there is one.
std::optional<DataFlowEdge> edgeInto(mlir::Value target);
/// The edge of which `source` is the operand or a yield, if there is one.
std::optional<DataFlowEdge> edgeFrom(mlir::OpOperand &source);

/// Whether `value` is the block argument of a carry.
bool isCarry(mlir::Value value);

/// Whether `op` has the interface and regions, as loops and branches do.
bool isControlFlow(mlir::Operation *op);

/// Whether the region of `op` may run many times.
bool isLoop(mlir::Operation *op);

/// The values from outside that the regions of `op` use, each once.
llvm::SmallVector<mlir::Value> getCapturedValues(mlir::Operation *op);

/// Whether `op`, or an op inside it, has an operand that satisfies `predicate`.
bool usesAny(mlir::Operation *op, llvm::function_ref<bool(mlir::Value)> predicate);

} // namespace mw
