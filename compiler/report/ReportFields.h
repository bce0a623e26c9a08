// A report to JSON and back, from one list of its keys.
#pragma once

#include "compiler/report/Report.h"

#include <nlohmann/json.hpp>

namespace mw {

using Json = nlohmann::ordered_json;

/// Names come from users' files, which need not be valid UTF-8.
inline std::string dump(const Json &json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json encodeReport(const Report &report);

} // namespace mw
