#include "runtime/tensors/WeightName.h"

#include "support/Spelling.h"

#include <charconv>
#include <numeric>

namespace mw {

constexpr std::string_view kIndexLetters = "ijk";

/// Removes the number that `text` starts with, if there is one. It has at most 32 bits.
static std::optional<int64_t> takeNumber(std::string_view &text) {
  uint32_t number = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc())
    return std::nullopt;
  text.remove_prefix(end - text.data());
  return number;
}

static bool takeLetter(std::string_view &text, char letter) {
  if (!text.starts_with(letter))
    return false;
  text.remove_prefix(1);
  return true;
}

/// `text` is what follows the opening bracket.
static std::optional<WeightName::Rows> parseRows(std::string_view text) {
  std::optional<int64_t> first = takeNumber(text);
  std::optional<int64_t> end = takeLetter(text, ':') ? takeNumber(text) : std::nullopt;
  if (!first || !end || text != "]")
    return std::nullopt;
  return WeightName::Rows{*first, *end};
}

WeightName::WeightName(std::string_view name) {
  if (size_t bracket = name.rfind('['); bracket != std::string_view::npos) {
    rowRange = parseRows(name.substr(bracket + 1));
    name = rowRange ? name.substr(0, bracket) : name;
  }
  size_t done = 0;
  for (size_t open = name.find('{'); open != std::string_view::npos;
       open = name.find('{', open + 1)) {
    size_t close = name.find('}', open);
    if (close == std::string_view::npos)
      break;
    if (std::optional<Index> index = parseIndex(name.substr(open + 1, close - open - 1))) {
      index->before = name.substr(done, open - done);
      indices.push_back(*index);
      done = close + 1;
    }
  }
  after = name.substr(done);
}

/// Terms are joined by '+': the letters in order, each with a factor or none, and then a constant.
std::optional<WeightName::Index> WeightName::parseIndex(std::string_view index) {
  if (index.empty())
    index = kIndexLetters.substr(0, 1);
  Shape factors;
  std::optional<int64_t> constant;
  do {
    std::optional<int64_t> number = takeNumber(index);
    if (factors.size() < kIndexLetters.size() && takeLetter(index, kIndexLetters[factors.size()]))
      factors.push_back(number.value_or(1));
    else if (number)
      constant = number;
    else
      return std::nullopt;
  } while (!constant && takeLetter(index, '+'));
  if (!index.empty() || factors.empty())
    return std::nullopt;
  return Index{"", constant.value_or(0), factors};
}

std::string WeightName::spellIndex(int64_t first, std::span<const int64_t> strides) {
  std::vector<std::string> terms;
  for (size_t dim = 0; dim < strides.size(); ++dim)
    terms.push_back((strides[dim] == 1 ? "" : std::to_string(strides[dim])) +
                    kIndexLetters.at(dim));
  if (first != 0)
    terms.push_back(std::to_string(first));
  std::string sum = join(terms, "+");
  return sum == "i" ? "{}" : "{" + sum + "}";
}

std::string WeightName::spellRows(Rows rows) {
  return "[" + std::to_string(rows.first) + ":" + std::to_string(rows.end) + "]";
}

size_t WeightName::stackRank() const {
  size_t rank = 0;
  for (const Index &index : indices)
    rank += index.strides.size();
  return rank;
}

std::string WeightName::tensorAt(std::span<const int64_t> place) const {
  std::string name;
  for (const auto &[before, first, strides] : indices) {
    name += before + std::to_string(
                         std::inner_product(strides.begin(), strides.end(), place.begin(), first));
    place = place.subspan(strides.size());
  }
  return name + after;
}

std::optional<Shape> WeightName::shapeTakenFrom(Shape tensor) const {
  if (!rowRange)
    return tensor;
  if (tensor.empty() || rowRange->first >= rowRange->end || rowRange->end > tensor.front())
    return std::nullopt;
  tensor.front() = rowRange->end - rowRange->first;
  return tensor;
}

} // namespace mw
