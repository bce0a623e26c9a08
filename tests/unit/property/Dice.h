// Random choices that a seed fixes, whichever standard library is in use.
#pragma once

#include "support/Shape.h"

#include <numeric>
#include <random>

namespace mw {

class Dice {
public:
  explicit Dice(uint64_t seed) : engine(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(engine() % limit); }
  /// Both ends included.
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool oneIn(int64_t odds) { return below(odds) == 0; }

  template <typename T>
  T pick(const std::vector<T> &choices) {
    return choices[below(std::ssize(choices))];
  }

  template <typename List>
  List shuffled(List list) {
    for (int64_t left = std::ssize(list); left > 1; --left)
      std::swap(list[left - 1], list[below(left)]);
    return list;
  }

  /// `count` different numbers below `limit`, in any order.
  Shape sample(int64_t count, int64_t limit) {
    Shape numbers(limit);
    std::iota(numbers.begin(), numbers.end(), 0);
    numbers = shuffled(numbers);
    numbers.resize(count);
    return numbers;
  }

private:
  std::mt19937_64 engine;
};

} // namespace mw
