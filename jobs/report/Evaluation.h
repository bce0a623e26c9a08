// The loss of a language model on some text, in all and by position.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

namespace mw {

struct Evaluation {
  struct Total {
    double sum = 0;
    int64_t targets = 0;

    double loss() const { return sum / static_cast<double>(targets); }
    double perplexity() const { return std::exp(loss()); }
  };

  /// `position` is the target's in its document, and so the number of tokens before it.
  void add(int64_t position, double loss);

  Total all;
  /// Entry n is of the positions from 2^n to below 2^(n + 1).
  std::vector<Total> byPosition;
  std::vector<std::string> notes;
};

std::string toJson(const Evaluation &evaluation);
std::string toText(const Evaluation &evaluation);

} // namespace mw
