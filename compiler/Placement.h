// Puts a program on the mesh, and under the rules, that the user asked for.
#pragma once

#include "ir/Ops.h"
#include "support/Request.h"

namespace mw {

/// As the flags spell them. What is absent stays as the program has it.
struct PlacementOptions {
  std::optional<std::string> mesh, rules;
  std::optional<int64_t> devices;

  void declare(auto option) {
    option(mesh, Flag{"mesh", "MESH", "dp=2,tp=2,sp=2, or 1,-1,2,1 for dp, fsdp, tp, sp"},
           &Setting::text);
    option(devices, Flag{"devices", "N", "The number of devices, which fills a -1 in the mesh"},
           &Setting::count);
    option(
        rules,
        Flag{"rules", "RULES", "batch=dp+fsdp,length=sp, a preset, or a MaxText YAML or JSON file"},
        &Setting::text);
  }
};

/// Sets the module's mesh and rules. Throws an InputError where a name is likely a mistake: a rule
/// for a logical axis or a mesh axis that there is not, or a mesh axis that nothing can use.
/// Returns warnings about what is only unusual.
std::vector<std::string> place(ModuleOp module, const PlacementOptions &options);

} // namespace mw
