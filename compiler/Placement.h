// Puts a program on the mesh, and under the rules, that the user asked for.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// As the flags spell them. What is absent stays as the program has it.
struct PlacementOptions {
  std::optional<std::string> mesh, rules;
  std::optional<int64_t> devices;
};

/// Sets the module's mesh and rules. Throws an InputError where a name is likely a mistake: a rule
/// for a logical axis or a mesh axis that there is not, or a mesh axis that nothing can use. Gives
/// warnings about what is only odd.
std::vector<std::string> place(ModuleOp module, const PlacementOptions &options);

} // namespace mw
