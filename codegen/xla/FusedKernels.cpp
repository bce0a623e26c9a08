#include "codegen/xla/FusedKernels.h"

#include "ir/Program.h"
#include "ir/Types.h"

namespace mw::xla {

KernelChoice chooseKernel(Operation *kernel, StringRef platform) {
  return llvm::TypeSwitch<Operation *, KernelChoice>(kernel)
      .Case<AttentionKernelOp, AttentionGradKernelOp>([&](auto op) -> KernelChoice {
        ArrayRef<int64_t> sizes = op.getSizes();
        int64_t depth = sizes[5];
        Type element = elementOf(op.getQuery());
        bool isTpu = platform == "tpu";
        if (platform == "cpu")
          return {"", "JAX has no fused kernel for a CPU"};
        if (!op.getScore().empty() || !op.getDropout().empty())
          return {"", "JAX's kernel can neither change scores nor drop weights"};
        if (!element.isBF16() && (isTpu || !element.isF16()))
          return {"", "JAX's kernel would round operands of this type"};
        if (std::min(sizes[3], sizes[4]) < kFusedTileMultiple)
          return {"", "it has too few queries or keys for JAX's kernel"};
        if (depth != sizes[6] ||
            (isTpu ? depth > 128 && depth % 128 != 0 : depth < 16 || depth > 128))
          return {"", "JAX's kernel does not take heads of this size"};
        return {isTpu ? "pallas.ops.tpu.flash_attention" : "pallas.ops.gpu.attention", ""};
      });
}

std::vector<std::string> describeKernels(func::FuncOp program, StringRef platform) {
  std::vector<std::string> notes;
  program.walk([&](AttentionKernelOp op) {
    KernelChoice choice = chooseKernel(op, platform);
    std::string note =
        "the attention at " + formatLocation(op.getLoc()) +
        (choice.name.empty()
             ? " runs as a loop over tiles in XLA's own ops, since " + choice.obstacle.str()
             : " runs its unmasked tiles in JAX's " + choice.name.str() +
                   ", and the rest in XLA's own ops");
    if (!llvm::is_contained(notes, note))
      notes.push_back(note);
  });
  return notes;
}

} // namespace mw::xla
