// The activation functions that a config may name.
#pragma once

#include "frontends/huggingface/Config.h"
#include "ir/TensorBuilder.h"

namespace mw {

/// Builds the function, in the type of `x`.
using Activation = Value (*)(TensorBuilder &builder, Value x);

Activation readActivation(const Config &config, const std::string &key, const char *fallback);

} // namespace mw
