// Reads the attributes of StableHLO and Shardy as builtin ones.
#pragma once

#include "ir/Ops.h"

namespace mw::stablehlo {

/// A number, a word, a string, a symbol, a `[list]` as an array, or `<key = value, ...>` or
/// `{key = value, ...}` as a dictionary. A field without a key is named by its position: "0", "1".
///
/// `<@mesh, [{"x"}p1, {?}], replicated={"y"}>` becomes a dictionary of `mesh`, an `#mw.sharding`
/// called `dims`, the numbers of the `open` dimensions, and any `priority` but p0. The `replicated`
/// and the `unreduced` axes, if there are any, are each the partial axes of an `#mw.sharding`.
ParseResult parseValue(AsmParser &parser, Attribute &value);
/// Leaves braces alone, which may be an op's attributes.
OptionalParseResult parseOptionalValue(AsmParser &parser, Attribute &value);

/// `[b, 0, f]x[0, i, o]->[b, 0, f]`, as the `input_order`, `kernel_order` and `output_order` that
/// put each tensor's batch or outputs first, its features second, and then its spatial dimensions.
ParseResult parseConvolutionOrders(AsmParser &parser, Attribute &value);

/// What follows the name of the dialect: `gather<offset_dims = [2]>`, or `precision DEFAULT`.
Attribute parseDialectAttribute(AsmParser &parser);

/// An attribute of the op, or a field of one, in pretty or in generic form. Null if there is none.
Attribute findAttribute(Operation *op, StringRef name);
/// The same for a word or a string. Empty if there is none.
StringRef findWord(Operation *op, StringRef name);

/// The op's own attributes and, for a function, those of each argument and result.
SmallVector<DictionaryAttr> collectAttributes(Operation *op);

} // namespace mw::stablehlo
