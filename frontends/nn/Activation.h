// Activation functions.
#pragma once

#include "ir/TensorBuilder.h"

#include <map>

namespace mw {

/// Builds the function, in the type of `x`.
using Activation = Value (*)(TensorBuilder &builder, Value x);

/// Under the names that transformers gives them.
std::map<std::string, Activation> activationsByName();

} // namespace mw
