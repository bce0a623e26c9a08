#include "frontends/stablehlo/Messages.h"

#include "ir/Program.h"
#include "support/Error.h"

namespace mw::stablehlo {

Location findPlace(Location location, Location fallback) {
  constexpr int kMaxSteps = 256;
  SmallVector<Location> pending{location};
  bool found = false;
  for (int step = 0; step < kMaxSteps && !pending.empty(); ++step) {
    Location next = pending.pop_back_val();
    if (auto named = dyn_cast<NameLoc>(next)) {
      pending.push_back(named.getChildLoc());
    } else if (auto call = dyn_cast<CallSiteLoc>(next)) {
      pending.append({call.getCaller(), call.getCallee()});
    } else if (auto fused = dyn_cast<FusedLoc>(next)) {
      llvm::append_range(pending, llvm::reverse(fused.getLocations()));
    } else if (auto file = dyn_cast<FileLineColRange>(next)) {
      Location place =
          FileLineColLoc::get(file.getFilename(), file.getStartLine(), file.getStartColumn());
      if (!file.getFilename().getValue().contains("-packages/"))
        return place;
      if (!std::exchange(found, true))
        fallback = place;
    }
  }
  return fallback;
}

void refuseAt(Location place, const Twine &why) {
  throw InputError(formatLocation(place) + ": " + why.str());
}

void ImportNotes::add(Location place, const Twine &text) {
  if (emitted.insert(text.str()).second)
    emitRemark(place) << text.str();
}

} // namespace mw::stablehlo
