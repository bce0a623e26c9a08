#include "ir/Phase.h"

#include "ir/Ops.h"

namespace mw {

constexpr std::array<llvm::StringLiteral, 4> kPhases{"forward", "recomputed", "backward",
                                                     "gradient"};

StringRef toString(Phase phase) { return kPhases[static_cast<size_t>(phase)]; }

Location inPhase(Location location, Phase phase) {
  if (phaseOf(location) != Phase::Forward)
    location = cast<FusedLoc>(location).getLocations().front();
  MLIRContext *context = location.getContext();
  return FusedLoc::get(context, {location}, StringAttr::get(context, toString(phase)));
}

Phase phaseOf(Location location) {
  auto tagged = dyn_cast<FusedLocWith<StringAttr>>(location);
  const auto *found = tagged ? llvm::find(kPhases, tagged.getMetadata().getValue()) : kPhases.end();
  return found == kPhases.end() ? Phase::Forward : static_cast<Phase>(found - kPhases.begin());
}

} // namespace mw
