// Finds the attention around a softmax.
#pragma once

#include "passes/normalise/recognise/ScalarGraph.h"

namespace mw::recognise {

/// The letter of the dimension that the softmax is over.
constexpr char kKey = 'K';

struct Match {
  Operation *softmax;
  View query, key, value, output;
  /// The constant factors that were taken off the query and the key.
  double queryScale = 1, keyScale = 1;
  /// In the graph: one product of a query and a key, and what the softmax makes of it.
  Value product, score;
  /// A further score of each row, which joins the softmax and has no value. Its tensor may be null.
  View sink;
  /// In the graph: the factor of each weight after the softmax, or null.
  Value dropout;
  /// Whether the program puts 0 in place of the NaN that the softmax gives a row without keys.
  bool zeroesEmptyRows = false;

  /// The letters that make up each dimension of `mw.attention`, major first. A dimension that the
  /// program lacks has none, and `queries` has at most one.
  std::string batch, heads, groups, queries, d, e;

  /// In the order of `ScoreDim`.
  std::array<std::string, 5> scoreLetters() const {
    return {batch, heads, groups, queries, {kKey}};
  }
  /// `kUnit` if there is just one query.
  char queryLetter() const { return queries.empty() ? kUnit : queries.front(); }
};

/// Whether `op` is an mw.softmax, or seems to be the exponential of one that is written by hand.
bool isSoftmax(Operation *op);

/// If the softmax feeds an einsum and yet is not attention, `obstacle` says why.
FailureOr<Match> matchAttention(Operation *softmax, ScalarGraph &graph, std::string &obstacle);

/// The same for the attention whose weighted sum is the einsum of `weights`, whatever else uses its
/// scores.
FailureOr<Match> matchAttentionAt(Operation *softmax, OpOperand &weights, ScalarGraph &graph,
                                  std::string &obstacle);

/// The views of the operands of the einsum that makes `result`. The letters that it sums over are
/// taken from `first` on, and appended to `summed`.
std::array<View, 2> operandViews(const View &result, char first, std::string &summed);

/// For `x * c` or `x / c`, where c is a positive constant: x and the factor.
std::optional<std::pair<Value, double>>
splitFactor(Operation *op, function_ref<std::optional<double>(Value)> valueOf = floatValue);

} // namespace mw::recognise
