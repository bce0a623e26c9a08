// The command line, parsed.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace mw {

struct CommandLine {
  std::string command, model;
  /// By the flag's long name, without its dashes. A flag that takes no value has "".
  std::map<std::string, std::string> flags;

  bool has(const std::string &flag) const { return flags.contains(flag); }
  std::optional<std::string> get(const std::string &flag) const {
    return has(flag) ? std::optional(flags.at(flag)) : std::nullopt;
  }
};

/// Gives nothing if it has printed the help or the version. Throws an InputError.
std::optional<CommandLine> parseCommandLine(int argc, char **argv);

} // namespace mw
