// The problem that attention's templates under device/ take, and what their launches must know of
// it.
#pragma once

#include "codegen/cuda/Printer.h"
#include "codegen/cuda/kernels/AttentionTiling.h"

namespace mw::cuda {

struct AttentionProblem {
  /// These print the struct for an op.
  static AttentionProblem print(Printer &out, AttentionKernelOp op);
  static AttentionProblem print(Printer &out, AttentionGradKernelOp op);

  bool isGrad() const { return operands.size() == 4; }
  /// Prints the declaration of `problem`, and for gradients that of `gradients`.
  void declare(Printer &out) const;
  /// A `RowStore` that starts from the state, and goes to these results.
  std::string rowStore(Type output, int64_t parts, StringRef results) const;

  AttentionSizes sizes;
  int64_t batch = 1;
  Type real, output;
  /// Queries, keys, values and perhaps output gradients. Their dimensions are batch, query or key,
  /// head, group unless they are of keys, and column.
  SmallVector<DeviceView> operands;
  /// Whether those are made of aligned runs of eight.
  bool isChunked = true;
  /// The intervals from which a tile is classified. It is 0 without a mask.
  int64_t maskInputs = 0;
  /// The struct's name, and lists of pointers: its members, and the dense tensors.
  std::string type, members, state, results, statistics;
  Operation *op = nullptr;
};

/// The stages of `mma.sync` kernels, or of plain ones.
void printPortableStages(Printer &out, const AttentionProblem &problem);

} // namespace mw::cuda
