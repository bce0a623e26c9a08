// Reads the attributes of StableHLO and Shardy as builtin ones.
#pragma once

#include "ir/Ops.h"

namespace mw::stablehlo {

/// A number, a word, a string, a symbol, a `[list]` as an array, or `<key = value, ...>` or
/// `{key = value, ...}` as a dictionary. A field without a key has its place for one: "0", "1".
///
/// `<@mesh, [{"x"}, {?}]>` becomes a dictionary of `mesh`, an `#mw.sharding` called `dims`, and the
/// numbers of the `open` dimensions.
ParseResult parseValue(AsmParser &parser, Attribute &value);
/// Leaves braces alone, which may be an op's attributes.
OptionalParseResult parseOptionalValue(AsmParser &parser, Attribute &value);

/// `[b, 0, f]x[0, i, o]->[b, 0, f]`, as the `input_order`, `kernel_order` and `output_order` that
/// put each tensor's batch or outputs first, its features second, and then its spatial dimensions.
ParseResult parseConvolutionOrders(AsmParser &parser, Attribute &value);

/// What follows the name of the dialect: `gather<offset_dims = [2]>`, or `precision DEFAULT`.
Attribute parseDialectAttribute(AsmParser &parser);

} // namespace mw::stablehlo
