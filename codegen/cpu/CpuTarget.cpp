// Hands each kernel to its family's emitter, and compiles what they emit as one library.
#include "codegen/cpu/CpuTarget.h"

#include "codegen/cpu/Linker.h"
#include "codegen/cpu/ObjectFile.h"
#include "codegen/cpu/kernels/Families.h"
#include "support/Error.h"

namespace mw {
namespace cpu {
namespace {

class CpuTarget : public Target {
public:
  explicit CpuTarget(CpuSubtarget subtarget) : subtarget(std::move(subtarget)) {}

  Platform platform() const override {
    return {"cpu", subtarget.isEmulated ? std::string(CpuSubtarget::kEmulated) : subtarget.cpu,
            subtarget.requiredFeatures()};
  }

  /// A block of keys and one of values then stay in a core's cache beside the scores.
  int64_t attentionBlock() const override { return 96; }

  KernelPlan plan(const NamedKernel &kernel) const override { return emitterOf(kernel)->plan(); }

  std::string generate(ArrayRef<NamedKernel> kernels) const override {
    // A program without kernels brings no context, but still gets a library.
    std::optional<MLIRContext> spare;
    MLIRContext &context = kernels.empty() ? spare.emplace(MLIRContext::Threading::DISABLED)
                                           : *kernels.front().op->getContext();
    loadDialects(context);
    OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
    Builder builder(*module, subtarget);
    for (const NamedKernel &kernel : kernels)
      emitterOf(kernel)->emit(builder);
    return linkSharedLibrary(compileToObjects(*module, subtarget));
  }

private:
  Emitter emitterOf(const NamedKernel &kernel) const {
    Operation *op = kernel.op;
    if (auto matmul = dyn_cast<MatmulKernelOp>(op)) {
      Emitter streaming = createFewRowsMatmulEmitter(matmul, kernel.name, subtarget);
      return streaming ? std::move(streaming) : createMatmulEmitter(matmul, kernel.name, subtarget);
    }
    if (auto attention = dyn_cast<AttentionKernelOp>(op)) {
      Emitter streaming = createFewQueriesAttentionEmitter(attention, kernel.name, subtarget);
      return streaming ? std::move(streaming)
                       : createAttentionEmitter(attention, kernel.name, subtarget);
    }
    if (auto gradient = dyn_cast<AttentionGradKernelOp>(op))
      return createAttentionGradEmitter(gradient, kernel.name, subtarget);
    if (auto scatter = dyn_cast<ScatterKernelOp>(op))
      return (scatter.getInto() ? createUpdateEmitter : createScatterEmitter)(scatter, kernel.name,
                                                                              subtarget);
    if (auto sort = dyn_cast<SortKernelOp>(op))
      return createSortEmitter(sort, kernel.name);
    auto map = cast<MapKernelOp>(op);
    return map.getReduction() ? createReductionEmitter(map, kernel.name, subtarget)
                              : createElementwiseEmitter(map, kernel.name, subtarget);
  }

  CpuSubtarget subtarget;
};

} // namespace
} // namespace cpu

std::unique_ptr<Target> createCpuTarget(std::string_view arch) {
  return std::make_unique<cpu::CpuTarget>(cpu::CpuSubtarget::named(arch));
}

} // namespace mw
