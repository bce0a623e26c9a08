#include "support/Request.h"

#include "support/Error.h"
#include "support/Quantity.h"
#include "support/Spelling.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace mw {

Flags operator+(Flags first, const Flags &second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

static std::string spellValue(const Setting::Value &value) {
  return std::visit(
      []<typename T>(const T &given) -> std::string {
        if constexpr (std::is_same_v<T, std::string>) {
          return given;
        } else if constexpr (std::is_same_v<T, bool>) {
          return given ? "true" : "false";
        } else if constexpr (std::is_same_v<T, Setting::Table>) {
          std::vector<std::string> entries;
          for (const auto &[key, list] : given)
            entries.push_back(key + "=" + join(list, "+"));
          return join(entries, ",");
        } else {
          std::array<char, 32> digits{};
          return {digits.data(), std::to_chars(digits.begin(), digits.end(), given).ptr};
        }
      },
      value);
}

/// Nothing unless the value is, or spells, a `Number`.
template <typename Number>
static std::optional<Number> numberIn(const Setting::Value &value) {
  std::string spelt = spellValue(value);
  std::string_view digits = trim(spelt);
  Number number{};
  auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  return error == std::errc() && end == digits.end() ? std::optional(number) : std::nullopt;
}

std::string Setting::text() const { return spellValue(values.back()); }

std::string Setting::word() const { return lowercase(trim(text())); }

std::vector<std::string> Setting::texts() const {
  std::vector<std::string> all;
  for (const Value &value : values)
    all.push_back(spellValue(value));
  return all;
}

std::vector<std::string> Setting::commandLine() const {
  std::vector<std::string> words;
  for (const Value &value : values) {
    if (const auto *table = std::get_if<Table>(&value))
      for (const auto &[name, list] : *table)
        words.insert(words.end(), {flag, name + "=" + join(list, ",")});
    else if (std::holds_alternative<bool>(value))
      words.push_back(flag);
    else
      words.insert(words.end(), {flag, spellValue(value)});
  }
  return words;
}

bool Setting::isOn() const {
  constexpr std::array kOn{"true", "yes", "on", "enable", "t", "y", "+"};
  constexpr std::array kOff{"false", "no", "off", "disable", "f", "n", "-"};
  if (std::optional<double> number = numberIn<double>(values.back()))
    return *number > 0;
  if (std::ranges::count(kOn, word()) == std::ranges::count(kOff, word()))
    throw InputError(flag + " is on or off, and cannot be '" + text() + "'");
  return std::ranges::count(kOn, word()) > 0;
}

std::map<std::string, std::string> Setting::assignments() const {
  std::map<std::string, std::string> all;
  auto assign = [&](std::string_view name, std::string_view value) {
    if (!all.try_emplace(std::string(trim(name)), trim(value)).second)
      throw InputError(flag + " names '" + std::string(trim(name)) + "' twice");
  };
  for (const Value &value : values) {
    if (const auto *table = std::get_if<Table>(&value)) {
      for (const auto &[name, list] : *table)
        assign(name, join(list, ","));
      continue;
    }
    std::string entry = spellValue(value);
    size_t equals = entry.rfind('=');
    if (equals == std::string::npos)
      throw InputError(flag + ": '" + entry + "' is not of the form NAME=VALUE");
    assign(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return all;
}

int64_t Setting::count() const { return parseCount(text(), flag); }

int64_t Setting::countFromZero() const { return word() == "0" ? 0 : count(); }

int64_t Setting::bytes() const { return parseBytes(text(), flag); }

uint64_t Setting::wholeNumber() const {
  if (std::optional<uint64_t> value = numberIn<uint64_t>(values.back()))
    return *value;
  throw InputError(flag + ": '" + text() + "' is not a whole number from 0 on");
}

static double numberBelow(const Setting &setting, double limit, const char *range) {
  std::optional<double> value = numberIn<double>(setting.values.back());
  if (value && *value >= 0 && *value < limit)
    return *value;
  throw InputError(setting.flag + ": '" + setting.text() + "' is not a number from 0 " + range);
}

double Setting::number() const { return numberBelow(*this, HUGE_VAL, "on, such as 1e-4"); }

double Setting::fraction() const { return numberBelow(*this, 1, "to below 1"); }

double Setting::positiveNumber() const {
  if (number() == 0)
    throw InputError(flag + " 0 makes no sense; it must be above 0");
  return number();
}

size_t Setting::choice(const std::vector<std::string> &spellings) const {
  auto found = std::ranges::find(spellings, word());
  if (found == spellings.end())
    throw InputError(flag + " cannot be '" + word() + "'" + suggestion(word(), spellings));
  return found - spellings.begin();
}

void refuseOption(const std::string &command, const std::string &option, const Flags &flags) {
  std::vector<std::string> known;
  for (const Flag &flag : flags)
    known.push_back(std::string("--") + flag.name);
  throw InputError(command + " has no option " + option + suggestion(option, known));
}

void Request::set(const Flags &flags, const std::string &name, const Setting::Value &value) {
  auto flag = std::ranges::find_if(flags, [&](const Flag &each) {
    return each.name == name || (each.alias && each.alias == name);
  });
  std::string spelling = "--" + name;
  if (flag == flags.end())
    refuseOption(command, spelling, flags);
  if (flag->placeholder && std::holds_alternative<bool>(value))
    throw InputError(spelling + " needs a value: " + flag->placeholder);
  if (!flag->placeholder && Setting{spelling, {value}}.isOff())
    return;
  if (const auto *table = std::get_if<Setting::Table>(&value); table && table->empty())
    return;
  Setting &setting = settings[flag->name];
  setting.flag = spelling;
  setting.values.push_back(flag->placeholder ? value : true);
}

std::optional<std::string> Request::get(const std::string &name) const {
  return has(name) ? std::optional(settings.at(name).text()) : std::nullopt;
}

std::string Request::require(const std::string &name, const std::string &what) const {
  if (!has(name))
    throw InputError(command + " needs " + what);
  return settings.at(name).text();
}

} // namespace mw
