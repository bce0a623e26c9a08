#include "jobs/report/Generation.h"

#include "support/Spelling.h"

#include <algorithm>
#include <iomanip>
#include <map>
#include <sstream>

namespace mw {

std::optional<double> Generation::tokensPerSecond() const {
  double decoded = 0;
  for (const Row &row : rows)
    decoded += static_cast<double>(row.tokens.size() - 1);
  return decoded > 0 ? std::optional(decoded / secondsAfter) : std::nullopt;
}

HostTensor Generation::tokens() const {
  int64_t longest = 0;
  for (const Row &row : rows)
    longest = std::max(longest, std::ssize(row.tokens));
  HostTensor all = HostTensor::allocate(DType::I64, {std::ssize(rows), longest});
  auto *next = reinterpret_cast<int64_t *>(all.data.get());
  for (const Row &row : rows)
    next = std::fill_n(std::ranges::copy(row.tokens, next).out, longest - std::ssize(row.tokens),
                       padding);
  return all;
}

std::string toString(Generation::Stop stop) {
  constexpr std::array kNames{"end_token", "max_new_tokens", "cache_full", "position_limit"};
  return kNames[static_cast<size_t>(stop)];
}

std::string summarise(const Generation &generation) {
  constexpr std::array kReasons{"an end token", "--max-new-tokens",
                                "the end of the cache (--length)",
                                "the end of the model's positions"};
  std::map<Generation::Stop, int64_t> counts;
  for (const Generation::Row &row : generation.rows)
    ++counts[*row.stop];
  std::vector<std::string> reasons;
  for (auto [stop, count] : counts)
    reasons.push_back(kReasons[static_cast<size_t>(stop)] +
                      (counts.size() > 1 ? " (" + std::to_string(count) + " of the prompts)" : ""));

  std::ostringstream out;
  out << std::fixed << std::setprecision(3) << "first token after "
      << generation.secondsToFirstToken << " s";
  if (std::optional<double> rate = generation.tokensPerSecond())
    out << ", then " << std::setprecision(1) << *rate << " tokens a second";
  out << "; stopped at " << join(reasons, " and ") << "\n";
  return out.str();
}

} // namespace mw
