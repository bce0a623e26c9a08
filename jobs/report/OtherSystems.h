// A mesh and its rules, as other systems spell them.
#pragma once

#include "sharding/Mesh.h"
#include "sharding/Rules.h"

namespace mw {

/// Lines of YAML. The minor axes fill a host, as `ici_`, and what is left is `dcn_`.
std::string spellForMaxText(const Mesh &mesh, const Rules &rules, int64_t devicesPerHost);

/// `--mesh_dim`, which has LWM's fourth number if there is an sp, and a Llama's partition rules.
std::string spellForEasyLm(const Mesh &mesh, const Rules &rules);

} // namespace mw
