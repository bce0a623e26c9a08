// Draws a small program, with its mesh, its rules and the shardings of some of its values.
#pragma once

#include "ir/Ops.h"

namespace mw {

enum class Repertoire : uint8_t {
  Tensors,     ///< Tensor ops, attention and scans.
  ControlFlow, ///< Also dynamic control flow, sorting, and the ops that direct differentiation.
  Experts,     ///< Also grouped matmuls, and attention with sinks.
  Sequences,   ///< Also recurrences, and attention over long rows of packed documents.
};

/// How many kinds of op each repertoire adds. So many seeds in a row make them all.
constexpr std::array<int64_t, 4> kAddedKinds{20, 8, 4, 4};

/// The program is continuous in its floats and keeps them modest, so that rounding cannot be taken
/// for a fault. With `loss`, its only result is a scalar that depends on all its ops.
OwningOpRef<ModuleOp> drawProgram(MLIRContext &context, uint64_t seed, Repertoire repertoire,
                                  bool loss);

} // namespace mw
