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
      {"MODEL", "Text IR, StableHLO, ONNX, a Hugging Face folder, or a name in the hub's cache"}};
};

/// These give nothing if they have printed the help or the version, and throw an InputError.
std::optional<Request> parseCommandLine(int argc, char **argv, const Command &program);
std::optional<Request> parseCommandLine(int argc, char **argv, const Command &program,
                                        const std::vector<Command> &commands);

} // namespace mw
