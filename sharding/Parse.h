// Reads `--mesh` and `--rules`. Both throw an InputError that names the cause.
#pragma once

#include "sharding/Rules.h"

namespace mw {

/// Reads "dp=2,tp=2", or EasyLM's and LWM's "1,-1,2,1", "!1,1,2,2" and "dp:1,fsdp:-1,mp:2". One
/// size of -1 is filled from `devices`, which otherwise must be the mesh's size if it is given.
Mesh parseMesh(std::string_view text, std::optional<int64_t> devices = std::nullopt);

struct ParsedRules {
  Rules rules;
  /// True for a preset or a file. Such a table serves many models and meshes, so a name or an axis
  /// that this program lacks is no mistake in it.
  bool general = false;
  bool isPreset = false;
};

/// Reads "batch=dp+fsdp,length=sp,kv=none", a preset's name, or the path of a YAML or JSON file
/// with MaxText's `logical_axis_rules`.
ParsedRules parseRules(std::string_view text);

} // namespace mw
