// Attention on wide tensors, and its gradients.
#pragma once

#include "reference/numerics/Scores.h"

namespace mw::reference {

struct AttentionOperands {
  HostTensor query, key, value;
  AttentionClauses clauses;
};

struct AttentionResults {
  HostTensor output, max, sum;
};

struct AttentionGradients {
  HostTensor query, key, value;
  ClauseGradients clauses;
};

/// This many queries' scores exist at a time.
constexpr int64_t kAttentionRows = 64;

/// A row whose scores are all -inf is like one that sees no key.
AttentionResults attention(const AttentionOperands &operands);

/// From `gradient`, that of the output, and from `ofSums` if it has data. The rows' largest scores
/// count as constants. Nothing passes between a query and a key that it does not
/// see, not even a NaN.
AttentionGradients attentionGradients(const AttentionOperands &operands, const HostTensor &gradient,
                                      const HostTensor &ofSums = {});

} // namespace mw::reference
