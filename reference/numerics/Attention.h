// Attention on wide tensors, with every clause of `mw.attention`.
#pragma once

#include "reference/numerics/Movement.h"

#include <functional>

namespace mw::reference {

/// A query, and the keys from `firstKey` up to `endKey`.
struct ScoreRow {
  int64_t batch, head, group, query, firstKey, endKey;

  /// What `mw.position` gives along the row, for one of the letters "bhgqk".
  HostTensor positions(char letter) const;
  /// The elements of an extra operand along the row: just one, if it lacks the letter k.
  HostTensor elementsOf(const Lettered &extra) const;
};

struct AttentionClauses {
  std::optional<double> scale, softcap;
  bool causal = false;
  std::optional<int64_t> window;
  std::optional<HostTensor> alibi, padding, lengths, documents;

  /// The regions, where there are any. Each gives an element for each key, or one for all.
  std::function<HostTensor(const ScoreRow &, const HostTensor &scores)> score;
  std::function<HostTensor(const ScoreRow &)> mask;
};

struct AttentionResults {
  HostTensor output, max, sum;
};

/// This many queries' scores exist at a time.
constexpr int64_t kAttentionRows = 64;

/// A row whose scores are all -inf is like one that sees no key.
AttentionResults attention(const HostTensor &query, const HostTensor &key, const HostTensor &value,
                           const AttentionClauses &clauses);

} // namespace mw::reference
