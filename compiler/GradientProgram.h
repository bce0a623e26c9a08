// The program that `--grad` asks for.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// The result that is the loss: the first that is not state if it is a float scalar, or else the
/// scalar that is called `loss`.
std::optional<unsigned> findLoss(func::FuncOp entry);

/// Gives the entry function a further result, `grad.NAME`, for each float argument that is not
/// declared frozen or data: the gradient of its first result. That of a weight is stored as the
/// weight is.
///
/// If the first result is not a scalar but one called `loss` is, as in an imported language model,
/// then that one takes the place of all the results. Throws an InputError if there is no scalar to
/// differentiate, or nothing to differentiate it by.
void addGradients(ModuleOp module);

/// Whether there is an `mw.gradient` within `op`.
bool hasGradient(Operation *op);

} // namespace mw
