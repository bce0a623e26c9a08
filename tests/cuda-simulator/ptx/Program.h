// One kernel and the functions that it calls, decoded and ready to run.
#pragma once

#include "tests/cuda-simulator/ptx/Syntax.h"

#include <array>
#include <functional>

namespace simulator::ptx {

struct Lane;

/// A place in a thread's register file. Literals and special registers have places there too.
using Slot = uint32_t;
using Action = std::function<void(Lane &)>;

/// Generic addresses. Those of the shared space are small numbers, which `cvta` adds to its window.
/// The other spaces have only generic ones.
constexpr uint64_t kWindowBytes = uint64_t{1} << 32, kSharedWindow = 0x7000 * kWindowBytes,
                   kLocalWindow = 0x7100 * kWindowBytes, kConstantWindow = 0x7200 * kWindowBytes;

struct Instruction {
  Action action;
  std::optional<Slot> guard;
  bool isGuardNegated = false;
  const Statement *source;
};

using Extents = std::array<unsigned, 3>;

struct Launch {
  Extents grid, block;
  size_t sharedMemoryBytes;
  /// The program's `constants`, with the arguments in their places.
  std::vector<std::byte> constants;
};

/// No function is recursive, so each has its own registers and local memory, and there is no stack.
struct Program {
  /// The module must outlive the program. Throws a Fault at an instruction that is not known.
  static Program link(const Module &module, const std::string &kernel);

  /// Takes the arguments as `cuLaunchKernel` does.
  Launch prepare(Extents grid, Extents block, size_t sharedMemoryBytes, void **arguments) const;
  /// Runs the blocks one at a time, the last first. A Fault ends the process.
  void run(const Launch &launch) const;

  std::string name;
  const Function *entry = nullptr;
  std::vector<Instruction> code;

  /// What each register starts with.
  std::vector<uint64_t> registers;
  std::map<std::string, Slot> specialRegisters;
  /// The kernel's parameters and the module's tables.
  std::vector<std::byte> constants;
  std::vector<size_t> parameterOffsets;
  size_t localBytes = 0, dynamicSharedAddress = 0;
};

} // namespace simulator::ptx
