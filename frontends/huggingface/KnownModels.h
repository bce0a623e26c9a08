// The sizes of well-known models, which can so be planned for without a download.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

namespace mw {

/// Null for any other name. Capitals, the publisher, and endings such as "-Instruct" do not matter.
const nlohmann::json *findKnownConfig(std::string_view name);

/// Without their publishers.
std::vector<std::string> knownModelNames();

} // namespace mw
