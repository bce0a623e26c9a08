// What each argument is to the jobs that feed a program, such as training and generation.
#pragma once

#include "ir/Ops.h"

#include <array>
#include <optional>
#include <vector>

namespace mw {

enum class Role : uint8_t { Trained, Frozen, Data, State };

/// On an argument: `mw.role = "frozen"`. State is declared by `mw.updates` instead.
constexpr llvm::StringLiteral kRoleAttr = "mw.role";
/// Its spellings, in the order of the enumeration.
constexpr std::array kDeclarableRoles{"trained", "frozen", "data"};

/// On a weight that is no parameter of the model, as a PyTorch buffer is not.
constexpr llvm::StringLiteral kBufferAttr = "mw.buffer";

std::optional<Role> getDeclaredRole(BlockArgument argument);
void declareRole(BlockArgument argument, Role role);

/// The role of each argument. One that a result updates is state. Unless they are declared, weights
/// of floats are trained, other weights are frozen, and the rest is data.
std::vector<Role> getRoles(func::FuncOp function);

/// On an integer input of a decoding step, `mw.slots = ["cache.keys", 3]` asks for the index of
/// each token along dimension 3 of the state of that name.
constexpr llvm::StringLiteral kSlotsAttr = "mw.slots";

struct SlotDimension {
  StringRef state;
  int64_t dim;

  /// Nothing unless `attribute`, which may be null, is a valid `mw.slots`.
  static std::optional<SlotDimension> parse(Attribute attribute);
};

/// `state` has an `mw.name`.
void declareSlots(BlockArgument input, BlockArgument state, int64_t dim);

} // namespace mw
