// Inputs and weights drawn from a seed. Each tensor's values depend on the seed and on its own
// name, and so not on which other tensors there are.
#pragma once

#include "runtime/tensors/HostTensor.h"
#include "runtime/tensors/TensorSpec.h"

namespace mw {

/// Floats are unit normal. Integers are uniform over the spec's range, or else from 0 to 7.
HostTensor drawInput(const TensorSpec &spec, uint64_t seed);

/// A matrix has variance 1 over its shorter side, so that it about keeps the scale of what it
/// multiplies whichever way it is stored. A vector is near 0 if its name ends in "bias", and
/// otherwise, as the gain of a norm, near 1.
HostTensor drawWeight(const TensorSpec &spec, uint64_t seed);

/// As PEFT starts a factor of an adapter, in f32: the first is uniform, and the second is zeros.
HostTensor drawAdapterFactor(const TensorSpec &spec, uint64_t seed);

} // namespace mw
