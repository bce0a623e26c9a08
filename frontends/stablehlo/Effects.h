// Removes the side effects of a JAX program, which a compiled program cannot have.
#pragma once

#include "frontends/stablehlo/Messages.h"

namespace mw::stablehlo {

/// Erases the callbacks that give no tensor, such as `jax.debug.print`. The tokens that order them
/// leave the signature of `entry`, and elsewhere become tensors without elements.
void dropEffects(ModuleOp source, func::FuncOp entry, ImportNotes &notes, Location place);

} // namespace mw::stablehlo
