#include "frontends/stablehlo/Messages.h"

#include "frontends/stablehlo/syntax/Attributes.h"
#include "ir/Program.h"
#include "support/Error.h"

namespace mw::stablehlo {

/// The frames of a location's call stack, innermost first.
static SmallVector<FileLineColLoc> framesOf(Location location) {
  constexpr int kMaxSteps = 256;
  SmallVector<Location> pending{location};
  SmallVector<FileLineColLoc> frames;
  for (int step = 0; step < kMaxSteps && !pending.empty(); ++step) {
    Location next = pending.pop_back_val();
    if (auto named = dyn_cast<NameLoc>(next))
      pending.push_back(named.getChildLoc());
    else if (auto call = dyn_cast<CallSiteLoc>(next))
      pending.append({call.getCaller(), call.getCallee()});
    else if (auto fused = dyn_cast<FusedLoc>(next))
      llvm::append_range(pending, llvm::reverse(fused.getLocations()));
    else if (auto file = dyn_cast<FileLineColRange>(next))
      frames.push_back(
          FileLineColLoc::get(file.getFilename(), file.getStartLine(), file.getStartColumn()));
  }
  return frames;
}

static bool isUsers(FileLineColLoc frame) {
  StringRef file = frame.getFilename();
  return !file.contains("-packages/") && !file.contains("/meshwright/_");
}

Location findPlace(Location location, Location fallback) {
  SmallVector<FileLineColLoc> frames = framesOf(location);
  if (auto *own = llvm::find_if(frames, isUsers); own != frames.end())
    return *own;
  return frames.empty() ? fallback : frames.front();
}

/// The user's frames, if `op` is a constraint.
static SmallVector<FileLineColLoc> framesOfConstraint(Operation *op) {
  bool constrains =
      op->getName().getStringRef() == "sdy.sharding_constraint" ||
      llvm::is_contained({"Sharding", "mw.constrain"}, findWord(op, "call_target_name"));
  return constrains ? llvm::filter_to_vector(framesOf(op->getLoc()), isUsers)
                    : SmallVector<FileLineColLoc>();
}

ConstraintPlaces::ConstraintPlaces(ModuleOp source) {
  source.walk([&](Operation *op) {
    if (SmallVector<FileLineColLoc> frames = framesOfConstraint(op); frames.size() > 1)
      callers[frames[0]].insert(frames[1]);
  });
}

Location ConstraintPlaces::placeOf(Operation *op, Location fallback) const {
  SmallVector<FileLineColLoc> frames = framesOfConstraint(op);
  if (frames.size() > 1 && callers.lookup(frames[0]).size() > 1)
    return FusedLoc::get(op->getContext(), {frames[1], frames[0]}, UnitAttr::get(op->getContext()));
  return findPlace(op->getLoc(), fallback);
}

void refuseAt(Location place, const Twine &why) {
  throw InputError(formatLocation(place) + ": " + why.str());
}

void ImportNotes::add(Location place, const Twine &text) {
  if (emitted.insert(text.str()).second)
    emitRemark(place) << text.str();
}

} // namespace mw::stablehlo
