#include "support/UnsupportedOps.h"

#include <algorithm>

namespace mw {

constexpr size_t kMaxKinds = 100;

void UnsupportedOps::add(std::string_view op, std::string_view location) {
  auto kind = std::ranges::find(kinds, op, &Kind::op);
  if (kind != kinds.end())
    ++kind->count;
  else if (kinds.size() < kMaxKinds)
    kinds.push_back({std::string(op), std::string(location), 1});
  else
    ++others;
}

std::string UnsupportedOps::describe() const {
  std::string text = "these ops are not supported:";
  for (const Kind &kind : kinds)
    text += "\n  " + kind.op + ": " +
            (kind.count == 1 ? "once," : std::to_string(kind.count) + " times, first") + " at " +
            kind.firstLocation;
  if (others > 0)
    text += "\n  and " + std::to_string(others) + " of other kinds";
  return text;
}

} // namespace mw
