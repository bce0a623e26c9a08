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
  for (size_t open = name.find('{'); open != std::string_view::npos;
       open = name.find('{', open + 1)) {
    size_t close = name.find('}', open);
    if (close != std::string_view::npos && parseIndex(name.substr(open + 1, close - open - 1))) {
      before = name.substr(0, open);
      after = name.substr(close + 1);
      return;
    }
  }
  before = name;
}

/// Terms are joined by '+': the letters in order, each with a factor or none, and then a constant.
bool WeightName::parseIndex(std::string_view index) {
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
      return false;
  } while (!constant && takeLetter(index, '+'));
  if (!index.empty() || factors.empty())
    return false;
  first = constant.value_or(0);
  strides = factors;
  return true;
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

std::string WeightName::tensorAt(std::span<const int64_t> indices) const {
  if (strides.empty())
    return before;
  int64_t number = std::inner_product(strides.begin(), strides.end(), indices.begin(), first);
  return before + std::to_string(number) + after;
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
