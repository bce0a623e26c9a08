// How one op can be run on a chunk of the tokens.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// For each operand and then each result, the dimension that runs along the tokens, if any does. A
/// result without one is a sum over them.
using TokenSplit = SmallVector<std::optional<size_t>, 3>;

/// The split under which dimension `dim` of `tensor`, one of the op's own, runs along the tokens.
/// There is none if a chunk of that factor needs the rest.
std::optional<TokenSplit> splitAlong(Operation *op, Value tensor, size_t dim);

} // namespace mw
