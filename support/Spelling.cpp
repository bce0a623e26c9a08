#include "support/Spelling.h"

#include <algorithm>
#include <cctype>
#include <vector>

namespace mw {

/// The number of insertions, deletions, changes and swaps of neighbours that turn `a` into `b`.
static size_t editDistance(std::string_view a, std::string_view b) {
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      size_t change = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos)
    return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string_view withoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char &letter : result)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

std::string join(std::span<const std::string> words, std::string_view separator) {
  std::string text;
  for (const std::string &word : words) {
    if (&word != words.data())
      text += separator;
    text += word;
  }
  return text;
}

std::string suggestion(std::string_view word, std::span<const std::string> known) {
  if (known.empty())
    return "";
  size_t mostEdits = std::max<size_t>(1, word.size() / 3);
  auto distance = [&](const std::string &other) {
    // A word from a file can be very long, and the lengths alone then rule a match out.
    return word.size() > other.size() + mostEdits ? word.size() : editDistance(word, other);
  };
  const std::string &nearest = *std::ranges::min_element(known, {}, distance);
  if (distance(nearest) <= mostEdits)
    return "; did you mean '" + nearest + "'?";
  return "; expected one of " + join(known, ", ");
}

} // namespace mw
