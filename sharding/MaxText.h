// Reads the rule table of a MaxText configuration.
#pragma once

#include "sharding/Rules.h"

namespace mw {

/// Reads `logical_axis_rules` from a YAML or JSON file, or a file that holds only that list. Names
/// that mean the same as one of ours become ours. Throws an InputError with the line at fault.
Rules readMaxTextRules(const std::string &path);

} // namespace mw
