// The command line, parsed.
#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace mw {

struct Flag {
  const char *names;
  /// Null if it takes none.
  const char *value;
  const char *help;
};

using Flags = std::vector<Flag>;

struct Command {
  const char *name, *summary, *example;
  std::vector<Flags> flags;
  Flags positionals{
      {"MODEL", nullptr,
       "Text IR, StableHLO, ONNX, a Hugging Face folder, or a name in the hub's cache"}};
};

struct CommandLine {
  std::string command;
  std::vector<std::string> positionals;
  /// By the flag's long name, without its dashes. A flag that takes no value has one empty one.
  std::map<std::string, std::vector<std::string>> flags;

  const std::string &model() const { return positionals.front(); }
  bool has(const std::string &flag) const { return flags.contains(flag); }
  std::optional<std::string> get(const std::string &flag) const {
    return has(flag) ? std::optional(flags.at(flag).back()) : std::nullopt;
  }
  std::vector<std::string> all(const std::string &flag) const {
    return has(flag) ? flags.at(flag) : std::vector<std::string>();
  }

  // These read a flag's value, and throw an InputError that names the flag.

  /// `what` says how to give it.
  std::string require(const std::string &flag, const std::string &what) const;
  /// From 1 on: "4096", "128k".
  std::optional<int64_t> count(const std::string &flag) const;
  /// From 0 on.
  std::optional<uint64_t> wholeNumber(const std::string &flag) const;
  /// From 0 on.
  std::optional<double> number(const std::string &flag, double below = HUGE_VAL) const;
  std::optional<double> positiveNumber(const std::string &flag) const;
  /// One of `choices`, of which the first is the default.
  std::string choice(const std::string &flag, const std::vector<std::string> &choices) const;
};

/// These give nothing if they have printed the help or the version, and throw an InputError.
std::optional<CommandLine> parseCommandLine(int argc, char **argv, const Command &program);
std::optional<CommandLine> parseCommandLine(int argc, char **argv, const Command &program,
                                            const std::vector<Command> &commands);

} // namespace mw
