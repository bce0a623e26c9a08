// A report to JSON and back, from one list of its keys.
#pragma once

#include "driver/report/Report.h"

#include <nlohmann/json.hpp>

namespace mw {

using Json = nlohmann::ordered_json;

Json encodeReport(const Report &report);

/// Throws what the JSON library throws.
Report decodeReport(const Json &json);

} // namespace mw
