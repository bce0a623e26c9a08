// The `meshwright-run` command: runs an executable, without the compiler.

#include "tools/cli/Program.h"

int main(int argc, char **argv) {
  using namespace mw;
  Command command{
      "meshwright-run",
      "Runs an executable that `meshwright compile` made.",
      "mpirun -n 4 meshwright-run model.mwx --weights gpt2/ --inputs ids.safetensors --outputs "
      "logits.safetensors",
      executableFlags(),
      {{"EXECUTABLE", "It holds native code: trust it as you would a program"}}};
  return runProgram([&] { return parseCommandLine(argc, argv, command); },
                    [](const Request &request) { return reportRun(runExecutable(request)); });
}
