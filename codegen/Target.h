// What the compiler asks of a back end.
#pragma once

#include "ir/Ops.h"
#include "runtime/Executable.h"

namespace mw {

/// How a back end will run one kernel op. Working this out is quick: it generates no code.
struct KernelPlan {
  Kernel kernel;
  /// The floating-point operations that the kernel's tasks will report in all: two for each
  /// multiply-add of a matmul, and one for each float op of a map's or a scatter's body at each
  /// point. Attention reports 2 (d + e) for each pair of query and key in the tiles that it does
  /// not skip, and its gradient 2 (3 d + 2 e); for them this is the count with no tile skipped.
  int64_t flops = 0;
  /// Attention and its gradient: the queries and keys that are skipped or computed together.
  int64_t queryTile = 0, keyTile = 0;
  /// A matmul that packs an operand or finishes its sums in a pass of its own: the bytes that those
  /// passes move, and all the reads and writes of the workspace.
  int64_t pointwiseBytes = 0, workspaceTraffic = 0;
};

struct NamedKernel {
  KernelOpInterface op;
  std::string name;
};

class Target {
public:
  virtual ~Target() = default;

  virtual Platform platform() const = 0;

  /// The most queries and keys in a tile of attention, unless the user says.
  virtual int64_t attentionBlock() const = 0;
  /// Whether `op` can be a kernel of an `mw.kernel_group`.
  virtual bool canShareLaunch(KernelOpInterface /*op*/) const { return false; }
  /// The stages' symbols begin with `kernel.name`.
  virtual KernelPlan plan(const NamedKernel &kernel) const = 0;

  /// The library that defines the symbols of all `kernels`. Throws a RunError if it cannot be made.
  virtual std::string generate(llvm::ArrayRef<NamedKernel> kernels) const = 0;

  /// Whether another compiler fuses the ops and plans their memory. The kernels then serve only for
  /// predictions, and the library is `translate`'s. `describe` gives notes on how that compiler
  /// will run the program.
  virtual bool takesUnfusedProgram() const { return false; }
  virtual std::string translate(func::FuncOp /*unfused*/, const Executable & /*executable*/) const {
    return "";
  }
  virtual std::vector<std::string> describe(func::FuncOp /*unfused*/) const { return {}; }
};

} // namespace mw
