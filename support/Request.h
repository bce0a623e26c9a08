// What a user asks for, on the command line or in Python, and how that becomes typed options.
//
// A struct of options declares each of its members once, with its flag and its reader:
//
//   struct RunOptions {
//     int64_t repeat = 1;
//
//     void declare(auto option) {
//       option(repeat, Flag{"repeat", "N", "Execute N times"}, &Setting::count);
//     }
//   };
//
// The command line's flags and help, Python's keywords and the cache's key all come from that.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace mw {

struct Flag {
  /// Without the dashes. Python's keyword has underscores in place of hyphens.
  const char *name;
  /// What the help calls its value. Null for a switch.
  const char *placeholder;
  const char *help;
  /// Another name for it, or a single letter.
  const char *alias = nullptr;
};

using Flags = std::vector<Flag>;

Flags operator+(Flags first, const Flags &second);

/// What was given for one option. The readers throw an InputError that names the flag.
struct Setting {
  /// A Python dict, such as {"batch": ["dp", "fsdp"]}.
  using Table = std::vector<std::pair<std::string, std::vector<std::string>>>;
  using Value = std::variant<bool, int64_t, double, std::string, Table>;

  /// As the user spelt it: "--token-block".
  std::string flag;
  /// One for each time that it was given. The readers of a single value take the last.
  std::vector<Value> values;

  bool isOn() const;
  bool isOff() const { return !isOn(); }
  /// A table is spelt as meshes and rules are: "batch=dp+fsdp,length=sp".
  std::string text() const;
  std::vector<std::string> texts() const;
  /// The words that give this setting on a command line. Each entry of a table repeats the flag.
  std::vector<std::string> commandLine() const;
  /// The text, trimmed and in lower case.
  std::string word() const;
  /// From a table, or from each NAME=VALUE. A table's lists are joined by commas.
  std::map<std::string, std::string> assignments() const;

  /// From 1 on: 4096, "128k".
  int64_t count() const;
  int64_t countFromZero() const;
  int64_t bytes() const;
  uint64_t wholeNumber() const;
  /// From 0 on.
  double number() const;
  double positiveNumber() const;
  /// From 0 to below 1.
  double fraction() const;

  /// The index of the word among `spellings`.
  size_t choice(const std::vector<std::string> &spellings) const;

  /// `spellings` are in the order of the enumeration.
  template <typename Enum>
  Enum choiceOf(const auto &spellings) const {
    return static_cast<Enum>(choice(std::vector<std::string>(spellings.begin(), spellings.end())));
  }

  /// Nothing for "auto".
  template <typename Enum>
  std::optional<Enum> choiceOrAuto(const auto &spellings) const {
    std::vector<std::string> all{"auto"};
    for (const auto &spelling : spellings)
      all.emplace_back(spelling);
    size_t index = choice(all);
    return index == 0 ? std::nullopt : std::optional(static_cast<Enum>(index - 1));
  }
};

struct Request {
  std::string command;
  std::vector<std::string> operands;
  /// By `Flag::name`. A switch that is off is absent.
  std::map<std::string, Setting> settings;

  const std::string &model() const { return operands.front(); }

  /// Gives a value to the one of `flags` that has this name or alias. Throws an InputError.
  void set(const Flags &flags, const std::string &name, const Setting::Value &value);

  bool has(const std::string &name) const { return settings.contains(name); }
  std::optional<std::string> get(const std::string &name) const;
  /// Throws an InputError, which says that the command needs `what`, unless it was given.
  std::string require(const std::string &name, const std::string &what) const;

  /// `options`, with each declared member that was given. Throws an InputError.
  template <typename Options>
  Options read(Options options = {}) const {
    options.declare([&](auto &member, const Flag &flag, auto reader) {
      if (has(flag.name))
        member = std::invoke(reader, settings.at(flag.name));
    });
    return options;
  }
};

template <typename Options>
Flags flagsOf() {
  Flags flags;
  Options().declare([&](auto &, const Flag &flag, auto) { flags.push_back(flag); });
  return flags;
}

/// Throws the InputError for an option, such as "--mseh", that is none of `flags`.
[[noreturn]] void refuseOption(const std::string &command, const std::string &option,
                               const Flags &flags);

} // namespace mw
