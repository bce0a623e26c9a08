// The scores of an attention: which keys a query sees, and what every clause does to them.
#pragma once

#include "reference/numerics/Movement.h"

#include <optional>

namespace mw::reference {

/// A query, and the keys from `firstKey` up to `endKey`.
struct ScoreRow {
  int64_t batch, head, group, query, firstKey, endKey;

  /// What `mw.position` gives along the row, for one of the letters "bhgqk".
  HostTensor positions(char letter) const;
  /// Where the row's elements of an extra operand are.
  Strided layoutIn(const Lettered &extra) const;
  /// Those elements: just one, if it lacks the letter k.
  HostTensor elementsOf(const Lettered &extra) const;
};

/// One of attention's regions.
class RowFunction {
public:
  /// Each has an element for each key, or no data if the region's result does not depend on it.
  struct Gradients {
    HostTensor scores;
    std::vector<HostTensor> extras;
  };

  virtual ~RowFunction() = default;
  /// What it yields: an element for each key, or one for all. Only `score` takes scores.
  virtual HostTensor apply(const ScoreRow &row, const HostTensor &scores) const = 0;
  /// The gradients of what it takes, from `gradient`, that of what it yields for each key.
  virtual Gradients pullBack(const ScoreRow &row, const HostTensor &scores,
                             const HostTensor &gradient) const = 0;
};

struct AttentionClauses {
  std::optional<double> scale, softcap;
  bool causal = false;
  std::optional<int64_t> window;
  std::optional<HostTensor> alibi, padding, lengths, documents, sinks;
  std::vector<Lettered> extras;
  std::unique_ptr<RowFunction> score, mask, dropout;
};

/// The gradients of the clauses' operands. Those that are absent or not floats have no data.
struct ClauseGradients {
  HostTensor alibi, sinks;
  std::vector<HostTensor> extras;
};

class Scores {
public:
  struct Sizes {
    int64_t batches, queries, keys, heads, groups, d;
  };
  using Row = std::span<double>;
  /// For each key of a row, whether its query sees it.
  using Seen = std::span<const char>;

  Scores(const AttentionClauses &clauses, Sizes sizes) : clauses(clauses), sizes(sizes) {}

  /// `row` spans all keys.
  void findSeen(const ScoreRow &row, std::span<char> seen) const;
  /// Takes the products of a query with the keys to scores.
  void adjust(const ScoreRow &row, Row products) const;
  /// Multiplies the elements of the seen keys by the factors of the `dropout` region, if any.
  void dropOut(const ScoreRow &row, Seen seen, Row weights) const;

  /// Takes `gradient` from that of the scores to that of `products`, and adds to `totals`.
  void pullBackAdjust(const ScoreRow &row, Seen seen, Row products, Row gradient,
                      ClauseGradients &totals) const;
  /// Takes `gradient` from that of the weights after dropout to that of `weights`, those before.
  void pullBackDropOut(const ScoreRow &row, Seen seen, Row weights, Row gradient,
                       ClauseGradients &totals) const;

private:
  void scaleAndCap(Row products) const;
  void subtractDistances(const ScoreRow &row, Row scores) const;
  void addToExtras(const ScoreRow &row, Seen seen, const RowFunction::Gradients &along,
                   ClauseGradients &totals) const;

  double scale() const;
  /// The key that a query is at.
  int64_t placeOf(const ScoreRow &row) const { return row.query + sizes.keys - sizes.queries; }
  double distance(const ScoreRow &row, size_t column) const;
  int64_t slopeIndex(const ScoreRow &row) const { return row.head * sizes.groups + row.group; }

  const AttentionClauses &clauses;
  Sizes sizes;
};

} // namespace mw::reference
