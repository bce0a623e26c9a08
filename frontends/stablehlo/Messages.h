// Errors and notes, each with the place in the user's code that it is about.
#pragma once

#include "ir/Ops.h"

#include "llvm/ADT/StringSet.h"

namespace mw::stablehlo {

/// Of the frames in a debug location, the innermost that is not in an installed Python package, or
/// else the innermost. Without debug locations, that is the op's own line of the text.
Location findPlace(Location location, Location fallback);

/// A constraint whose line is reached from several others, as in a helper, is told apart by its
/// caller's line.
class ConstraintPlaces {
public:
  explicit ConstraintPlaces(ModuleOp source);
  /// For any other op, as `findPlace`.
  Location placeOf(Operation *op, Location fallback) const;

private:
  DenseMap<Attribute, DenseSet<Attribute>> callers;
};

/// Throws an InputError that begins with the place.
[[noreturn]] void refuseAt(Location place, const Twine &why);

/// Reports what the import drops or does not honour. Each text is emitted once, as a remark.
class ImportNotes {
public:
  void add(Location place, const Twine &text);

private:
  llvm::StringSet<> emitted;
};

} // namespace mw::stablehlo
