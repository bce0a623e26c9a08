// The compiler's passes. Passes.td says what each does.
#pragma once

#include "ir/Ops.h"

#include "mlir/Pass/Pass.h"

namespace mw {

/// How the remark about an attention that was not recognised begins.
constexpr llvm::StringLiteral kMissedAttention = "this softmax is not run as attention: ";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"

struct Machine;

/// These choose by the times that `machine` would take, and not by those of the nominal one.
std::unique_ptr<Pass> createChooseAttention(const ChooseAttentionOptions &options,
                                            const Machine &machine);
std::unique_ptr<Pass> createSplitGathers(const Machine &machine);
std::unique_ptr<Pass> createSplitSums(const Machine &machine);
std::unique_ptr<Pass> createAllowForLinks(const Machine &machine);

} // namespace mw
