#include "reference/numerics/Recurrence.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mw::reference {
namespace {

using StateMatrix = std::vector<double>;

/// The tokens of one row, head and group. Its state is d by e.
class TokenSequence {
public:
  TokenSequence(const RecurrenceOperands &all, int64_t index)
      : length(all.value.shape[1]), d(all.key.shape[3]), e(all.value.shape[4]), all(all),
        index(index), groups(all.value.shape[3]), perToken(all.value.shape[2] * groups) {}

  static int64_t countIn(const RecurrenceOperands &all) {
    return all.decay.size() / all.decay.shape[1];
  }

  // This sequence's part of a tensor that is shaped like the decays, the keys, the values or the
  // state.
  double &scalarOf(const HostTensor &tensor, int64_t token) const {
    return floats(tensor)[placeOf(token)];
  }
  std::span<double> keyOf(const HostTensor &tensor, int64_t token) const {
    return floats(tensor).subspan(placeOf(token) / groups * d, d);
  }
  std::span<double> valueOf(const HostTensor &tensor, int64_t token) const {
    return floats(tensor).subspan(placeOf(token) * e, e);
  }
  std::span<double> stateOf(const HostTensor &tensor) const {
    return floats(tensor).subspan(index * d * e, d * e);
  }

  StateMatrix firstState() const {
    StateMatrix state(d * e);
    if (all.first.data)
      std::ranges::copy(stateOf(all.first), state.begin());
    return state;
  }

  void decay(StateMatrix &state, int64_t token) const {
    for (double factor = std::exp(scalarOf(all.decay, token)); double &each : state)
      each *= factor;
  }
  double rateOf(int64_t token) const { return all.delta.data ? scalarOf(all.delta, token) : 1; }
  /// The token's value, less what the delta rule finds in the state under its key.
  std::vector<double> noveltyOf(const StateMatrix &state, int64_t token) const {
    std::vector<double> novelty(e);
    std::ranges::copy(valueOf(all.value, token), novelty.begin());
    if (all.delta.data)
      addRows(novelty, -1, keyOf(all.key, token), state);
    return novelty;
  }
  void advance(StateMatrix &state, int64_t token) const {
    decay(state, token);
    addOuter(state, rateOf(token), keyOf(all.key, token), noveltyOf(state, token));
  }

  using Vector = std::span<const double>;

  /// sum += scale (weights S).
  void addRows(std::span<double> sum, double scale, Vector weights,
               const StateMatrix &state) const {
    for (int64_t row = 0; row < d; ++row)
      for (int64_t column = 0; column < e; ++column)
        sum[column] += scale * weights[row] * state[row * e + column];
  }
  /// sum += scale (S weights).
  void addColumns(std::span<double> sum, double scale, const StateMatrix &state,
                  Vector weights) const {
    for (int64_t row = 0; row < d; ++row)
      for (int64_t column = 0; column < e; ++column)
        sum[row] += scale * state[row * e + column] * weights[column];
  }
  void addOuter(StateMatrix &state, double scale, Vector left, Vector right) const {
    for (int64_t row = 0; row < d; ++row)
      for (int64_t column = 0; column < e; ++column)
        state[row * e + column] += scale * left[row] * right[column];
  }

  const int64_t length, d, e;

private:
  int64_t placeOf(int64_t token) const {
    return (index / perToken * length + token) * perToken + index % perToken;
  }

  const RecurrenceOperands &all;
  int64_t index, groups, perToken;
};

} // namespace

std::pair<HostTensor, HostTensor> recurrence(const RecurrenceOperands &all) {
  const Shape &v = all.value.shape;
  HostTensor outputs = filled(v, 0.0),
             last = filled({v[0], v[2], v[3], all.key.shape[3], v[4]}, 0.0);
  for (int64_t index = 0; index < TokenSequence::countIn(all); ++index) {
    TokenSequence tokens(all, index);
    StateMatrix state = tokens.firstState();
    for (int64_t token = 0; token < tokens.length; ++token) {
      tokens.advance(state, token);
      tokens.addRows(tokens.valueOf(outputs, token), 1, tokens.keyOf(all.query, token), state);
    }
    std::ranges::copy(state, tokens.stateOf(last).begin());
  }
  return {outputs, last};
}

RecurrenceOperands recurrenceGradients(const RecurrenceOperands &all, const HostTensor &ofOutputs,
                                       const HostTensor &ofLast) {
  auto zerosLike = [](const HostTensor &tensor) { return filled(tensor.shape, 0.0); };
  RecurrenceOperands of{zerosLike(all.query), zerosLike(all.key),   zerosLike(all.value),
                        zerosLike(all.decay), zerosLike(all.decay), zerosLike(ofLast)};
  for (int64_t index = 0; index < TokenSequence::countIn(all); ++index) {
    TokenSequence tokens(all, index);
    std::vector<StateMatrix> states{tokens.firstState()};
    for (int64_t token = 0; token < tokens.length; ++token)
      tokens.advance(states.emplace_back(StateMatrix(states.back())), token);

    StateMatrix ofState(tokens.stateOf(ofLast).begin(), tokens.stateOf(ofLast).end());
    for (int64_t token = tokens.length; token-- > 0; states.pop_back()) {
      std::span<double> key = tokens.keyOf(all.key, token), ofKey = tokens.keyOf(of.key, token),
                        ofValue = tokens.valueOf(of.value, token),
                        ofOutput = tokens.valueOf(ofOutputs, token);
      tokens.addColumns(tokens.keyOf(of.query, token), 1, states.back(), ofOutput);
      tokens.addOuter(ofState, 1, tokens.keyOf(all.query, token), ofOutput);

      StateMatrix decayed = states[token];
      tokens.decay(decayed, token);
      std::vector<double> novelty = tokens.noveltyOf(decayed, token), ofWritten(tokens.e);
      tokens.addColumns(ofKey, tokens.rateOf(token), ofState, novelty);
      tokens.addRows(ofWritten, 1, key, ofState);
      for (int64_t column = 0; column < tokens.e; ++column) {
        ofValue[column] = tokens.rateOf(token) * ofWritten[column];
        tokens.scalarOf(of.delta, token) += ofWritten[column] * novelty[column];
      }
      if (all.delta.data) {
        tokens.addColumns(ofKey, -1, decayed, ofValue);
        tokens.addOuter(ofState, -1, key, ofValue);
      }
      tokens.scalarOf(of.decay, token) =
          std::inner_product(decayed.begin(), decayed.end(), ofState.begin(), 0.0);
      tokens.decay(ofState, token);
    }
    std::ranges::copy(ofState, tokens.stateOf(of.first).begin());
  }
  return of;
}

} // namespace mw::reference
