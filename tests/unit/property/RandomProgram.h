// Draws a small program, with its mesh, its rules and the shardings of some of its values.
#pragma once

#include "ir/Ops.h"

namespace mw {

enum class Repertoire : uint8_t {
  Tensors, ///< Tensor ops, attention and scans.
  All,     ///< Also dynamic control flow, sorting, and the ops that direct differentiation.
};

/// So many seeds in a row make every kind of op that a repertoire adds.
constexpr int64_t kTensorKinds = 20, kFurtherKinds = 8;

/// The program is continuous in its floats and keeps them modest, so that rounding cannot be taken
/// for a fault. With `loss`, its only result is a scalar that depends on all its ops.
OwningOpRef<ModuleOp> drawProgram(MLIRContext &context, uint64_t seed, Repertoire repertoire,
                                  bool loss);

} // namespace mw
