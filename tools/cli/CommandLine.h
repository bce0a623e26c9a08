// Parses a command line into a request.
#pragma once

#include "support/Request.h"

namespace mw {

struct Command {
  struct Operand {
    const char *name, *help;
  };

  const char *name, *summary, *example;
  Flags flags;
  std::vector<Operand> operands{
      {"MODEL", "Text IR, StableHLO, ONNX, a Hugging Face folder, or a model's name"}};
  /// The groups of flags and the single flags that do not apply to it. Its help leaves them out,
  /// but they are still read, so that each gets its own answer.
  std::vector<std::string_view> unlisted = {};
};

/// These give nothing if they have printed the help or the version, and throw an InputError.
std::optional<Request> parseCommandLine(int argc, char **argv, const Command &program);
std::optional<Request> parseCommandLine(int argc, char **argv, const Command &program,
                                        const std::vector<Command> &commands);

} // namespace mw
