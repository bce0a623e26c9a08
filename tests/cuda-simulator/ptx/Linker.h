// Gives a place to each name of a kernel: a register, an address or an instruction.
#pragma once

#include "tests/cuda-simulator/ptx/Program.h"

namespace simulator::ptx {

class Linker {
public:
  /// Part of a thread's local memory.
  struct LocalBytes {
    size_t offset, count;
  };
  /// One that the module only declares, such as `__assertfail`, starts at 0.
  struct Callee {
    size_t firstInstruction;
    std::vector<LocalBytes> parameters, results;
  };

  Linker(const Module &module, const std::string &kernel);
  Program finish() &&;

  // These resolve names as the statement that is being decoded sees them.

  /// A variable in memory stands for its address.
  Slot slotOf(const std::string &name);
  Slot literal(uint64_t bits);
  size_t labelled(const std::string &label) const;
  LocalBytes argument(const std::string &name);
  Callee callee(const std::string &name);

  const Module &module;

private:
  const Variable *find(const std::string &name) const;
  uint64_t addressOf(const Variable &variable);
  LocalBytes localBytesOf(const Variable &variable);
  size_t firstInstructionOf(const Function &called);
  Slot addRegister(uint64_t bits);

  Program program;
  /// In the order of their code.
  std::vector<const Function *> functions;
  const Function *function = nullptr;
  size_t scope = 0, firstInstruction = 0, sharedEnd;
  std::map<std::pair<const Variable *, std::string>, Slot> slots;
  std::map<uint64_t, Slot> literals;
  std::map<const Variable *, uint64_t> addresses;
  /// It follows the static shared memory, whose size is known last.
  Slot dynamicShared;
};

} // namespace simulator::ptx
