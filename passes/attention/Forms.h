// The layout of each form of attention, and an estimate of its time.
#pragma once

#include "machine/Machine.h"
#include "passes/attention/AttentionChoice.h"
#include "passes/propagate/Annotation.h"

namespace mw {

class AttentionForms {
public:
  AttentionForms(AttentionOp op, const Annotations &annotations, const Mesh &mesh,
                 const Machine &machine, int64_t block);

  /// Whether the queries' length, or else the keys', is sharded.
  bool isLengthSharded() const { return !length.empty(); }

  /// The cheapest way to run `form`, or why there is none. The length's placement is as it came.
  std::variant<AttentionChoice, std::string> plan(AttentionForm form) const;

  /// An estimate, good for comparing forms with each other.
  double seconds(const AttentionChoice &choice) const;

private:
  /// Shards the heads across as much of `axes` as they can use, and says whether that is all of
  /// them.
  bool spreadHeads(AttentionChoice &choice, const Splits &axes) const;
  std::variant<AttentionChoice, std::string> planHybrid(AttentionChoice choice) const;
  double reshardSeconds(const AttentionChoice &choice) const;

  mutable AttentionOp op;
  const Annotations &annotations;
  const Mesh &mesh;
  const Machine &machine;
  /// Batch and heads as propagation sharded them, with queries and keys whole.
  AttentionChoice base;
  Splits length;
  bool queriesAreSharded;
  double unmasked;
};

} // namespace mw
