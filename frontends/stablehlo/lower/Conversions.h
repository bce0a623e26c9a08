// Conversions between the source's element types.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw::stablehlo {

/// To the elements of a tensor type of the source, as `stablehlo.convert` does.
Value convert(TensorBuilder &b, Value tensor, bool fromUnsigned, Type sourceType);

} // namespace mw::stablehlo
