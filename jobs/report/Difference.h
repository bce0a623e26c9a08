// What changed between two reports.
#pragma once

#include "compiler/report/Report.h"

namespace mw {

struct Difference {
  struct Figure {
    /// As in a report's JSON.
    std::string key;
    double before, after;

    /// Infinite if there was none before.
    double growth() const { return after == before ? 0 : after / before - 1; }
  };
  /// Collectives of one kind, over the same axes. Lines move with every edit, so places only label
  /// them.
  struct Traffic {
    std::string what;
    int64_t countBefore = 0, countAfter = 0, bytesBefore = 0, bytesAfter = 0;
    /// The places and causes that only the second report has.
    std::vector<std::string> causes;
  };

  std::vector<Figure> totals, memory;
  /// "mesh: tp=2 -> tp=4".
  std::vector<std::string> choices;
  std::vector<Traffic> collectives;

  Difference(const Report &before, const Report &after);

  /// The totals that grew by more than this fraction.
  std::vector<std::string> beyond(double fraction) const;
};

std::string toText(const Difference &difference);
std::string toJson(const Difference &difference);

} // namespace mw
