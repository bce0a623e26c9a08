// The signature of an imported program.
#pragma once

#include "frontends/stablehlo/lower/OpSite.h"

namespace mw::stablehlo {

/// Builds `@main` from the source's entry function, with the shardings of its arguments and
/// results.
func::FuncOp importEntry(TensorBuilder &b, func::FuncOp entry, RegionImporter &importer);

} // namespace mw::stablehlo
