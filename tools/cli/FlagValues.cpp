// Reads the values of a command line's flags.

#include "support/Error.h"
#include "support/Quantity.h"
#include "support/Spelling.h"
#include "tools/cli/CommandLine.h"

#include <algorithm>
#include <charconv>

namespace mw {

template <typename T>
static std::optional<T> parse(std::string_view text) {
  T value{};
  text = trim(text);
  auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::string CommandLine::require(const std::string &flag, const std::string &what) const {
  if (!has(flag))
    throw InputError(command + " needs " + what);
  return *get(flag);
}

std::optional<int64_t> CommandLine::count(const std::string &flag) const {
  return has(flag) ? std::optional(parseCount(*get(flag), "--" + flag)) : std::nullopt;
}

std::optional<uint64_t> CommandLine::wholeNumber(const std::string &flag) const {
  if (!has(flag))
    return std::nullopt;
  if (std::optional<uint64_t> value = parse<uint64_t>(*get(flag)))
    return value;
  throw InputError("--" + flag + ": '" + *get(flag) + "' is not a whole number from 0 on");
}

std::optional<double> CommandLine::number(const std::string &flag, double below) const {
  if (!has(flag))
    return std::nullopt;
  if (std::optional<double> value = parse<double>(*get(flag)); value >= 0 && value < below)
    return value;
  throw InputError("--" + flag + ": '" + *get(flag) + "' is not a number from 0 " +
                   (std::isinf(below) ? "on, such as 1e-4" : "to below " + formatCount(below)));
}

std::optional<double> CommandLine::positiveNumber(const std::string &flag) const {
  std::optional<double> value = number(flag);
  if (value == 0)
    throw InputError("--" + flag + " 0 makes no sense; it must be above 0");
  return value;
}

std::string CommandLine::choice(const std::string &flag,
                                const std::vector<std::string> &choices) const {
  std::string word = lowercase(trim(get(flag).value_or(choices.front())));
  if (std::ranges::count(choices, word) == 0)
    throw InputError("--" + flag + " cannot be '" + word + "'" + suggestion(word, choices));
  return word;
}

} // namespace mw
