// The compiler's passes. Passes.td says what each does.
#pragma once

#include "ir/Ops.h"

#include "mlir/Pass/Pass.h"

namespace mw {

/// `mw-recognise-attention` leaves these counts on the function, unless they are 0: the softmaxes
/// that it rewrote to attention, and those that it declined with a remark.
constexpr llvm::StringLiteral kAttentionsRewrittenAttr = "mw.rewritten_attentions";
constexpr llvm::StringLiteral kAttentionsMissedAttr = "mw.missed_attentions";
/// Where the first of the missed ones that pairs each token with each is, and why it was missed.
constexpr llvm::StringLiteral kQuadraticAttr = "mw.quadratic";

/// `mw-group-collectives` puts this on a start that is launched together with the next.
constexpr llvm::StringLiteral kGroupsWithNextAttr = "mw.groups_with_next";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"

struct Machine;

/// These choose by the times that `machine` would take, and not by those of the nominal one.
std::unique_ptr<Pass> createChooseAttention(const ChooseAttentionOptions &options,
                                            const Machine &machine);
std::unique_ptr<Pass> createDispatchExperts(const DispatchExpertsOptions &options,
                                            const Machine &machine);
std::unique_ptr<Pass> createPartition(const Machine &machine, bool isForAccelerators);
std::unique_ptr<Pass> createSplitGathers(const Machine &machine);
std::unique_ptr<Pass> createSplitSums(const Machine &machine);
std::unique_ptr<Pass> createAllowForLinks(const Machine &machine);

using KernelPredicate = std::function<bool(KernelOpInterface)>;
/// Groups only the kernels for which a back end says that they can share a launch.
std::unique_ptr<Pass> createGroupKernels(KernelPredicate canShareLaunch);

} // namespace mw
