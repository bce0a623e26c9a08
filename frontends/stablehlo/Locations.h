// Where in the user's code an op comes from.
#pragma once

#include "ir/Ops.h"

namespace mw::stablehlo {

/// Of the frames in a debug location, the innermost that is not in an installed Python package, or
/// else the innermost. Without debug locations, that is the op's own line of the text.
Location findPlace(Location location, Location fallback);

/// Throws an InputError that begins with the place.
[[noreturn]] void refuseAt(Location place, const Twine &why);

} // namespace mw::stablehlo
