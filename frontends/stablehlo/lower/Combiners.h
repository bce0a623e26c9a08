// The regions of scalars with which reductions and scatters combine elements.
#pragma once

#include "frontends/lowering/Indexing.h"
#include "frontends/stablehlo/lower/OpSite.h"

namespace mw::stablehlo {

/// The scalar of the source that `scalar` is a plain copy of, or else itself. With explicit mesh
/// axes, JAX puts constraints and broadcasts even on scalars.
Value skipCopies(Value scalar);

/// A region's ops by their short names, with values numbered from its arguments on:
/// "add 0 1, return 2". A comparison is named by its direction, and copies are left out.
std::string spellRegion(Region &region);

/// What a region of two scalars does, if it is one of the dialect's reductions.
std::optional<Reduction> reductionOf(Region &region);

/// Applies the region to each element of `lhs` and then `rhs`. The results must be like `lhs`.
Values applyCombiner(const OpSite &site, Region &region, ValueRange lhs, ValueRange rhs);

/// The tables, with the region applied to each entry and the element that it stands for.
Values scatterByCombiner(const OpSite &site, Region &region, ValueRange tables,
                         const Lookup &lookup, ValueRange entries, bool areUnique);

} // namespace mw::stablehlo
