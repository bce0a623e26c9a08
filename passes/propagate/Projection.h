// Moves between the sharding of a tensor's dimensions and that of an op's factors.
#pragma once

#include "ir/FactorRule.h"

namespace mw {

/// The splits of each factor of a rule.
using FactorSplits = std::vector<Splits>;

/// What `whole` has after `prefix`, if it begins with it. `tp:(1)2` is a prefix of `tp`.
std::optional<Splits> suffixAfter(const Splits &prefix, const Splits &whole);

/// `current`, extended towards `wanted` for as long as `isFree` allows the axes.
Splits extend(const Splits &current, const Splits &wanted, llvm::function_ref<bool(Axis)> isFree);

/// The splits of each of a dimension's factors. A lone factor takes all of them. Several take what
/// divides them, each after the one before it is used up: [x=4] over 2 x 64 is x:(1)2 and x:(2)2.
llvm::SmallVector<Splits, 2> project(const Splits &splits, const DimFactors &dim,
                                     const FactorRule &rule);

/// The other way: the splits of a dimension, as far as it can express those of its factors.
Splits compose(llvm::ArrayRef<Splits> parts, const DimFactors &dim, const FactorRule &rule);

/// The sharding of a tensor of the rule when its factors are sharded as given.
Sharding shardingOf(const TensorFactors &tensor, const FactorSplits &splits,
                    const FactorRule &rule);

/// Shortens the splits until every tensor of the rule can express them.
void keepExpressible(FactorSplits &splits, const FactorRule &rule);

} // namespace mw
