#include "jobs/tokenizer/Sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace mw::text {

bool Sampling::canPick(std::span<const float> logits) {
  return std::ranges::all_of(logits, [](float logit) { return logit < HUGE_VALF; }) &&
         std::ranges::any_of(logits, [](float logit) { return logit > -HUGE_VALF; });
}

int64_t Sampling::pick(std::span<const float> logits, uint64_t bits) const {
  int64_t best = std::ranges::max_element(logits) - logits.begin();
  if (temperature == 0)
    return best;

  std::vector<int64_t> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  auto isLikelier = [&](int64_t a, int64_t b) {
    return std::pair(logits[a], b) > std::pair(logits[b], a);
  };
  if (topK > 0 && topK < std::ssize(tokens)) {
    std::ranges::partial_sort(tokens, tokens.begin() + topK, isLikelier);
    tokens.resize(topK);
  } else if (topP < 1) {
    std::ranges::sort(tokens, isLikelier);
  }

  std::vector<double> sums;
  for (double sum = 0; int64_t token : tokens)
    sums.push_back(sum += std::exp((double{logits[token]} - logits[best]) / temperature));
  double kept = *std::ranges::lower_bound(sums, topP * sums.back());
  double draw = static_cast<double>((bits >> 11) + 1) * 0x1p-53 * kept;
  return tokens[std::ranges::lower_bound(sums, draw) - sums.begin()];
}

} // namespace mw::text
