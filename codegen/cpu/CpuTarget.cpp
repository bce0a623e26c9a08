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
  explicit CpuTarget(Machine machine) : machine(std::move(machine)) {}

  Platform platform() const override {
    return {"cpu", machine.isEmulated ? std::string(Machine::kEmulated) : machine.cpu,
            machine.requiredFeatures()};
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
    Builder builder(*module, machine);
    for (const NamedKernel &kernel : kernels)
      emitterOf(kernel)->emit(builder);
    return linkSharedLibrary(compileToObjects(*module, machine));
  }

private:
  Emitter emitterOf(const NamedKernel &kernel) const {
    Operation *op = kernel.op;
    if (auto matmul = dyn_cast<MatmulKernelOp>(op)) {
      Emitter streaming = createFewRowsMatmulEmitter(matmul, kernel.name, machine);
      return streaming ? std::move(streaming) : createMatmulEmitter(matmul, kernel.name, machine);
    }
    if (auto attention = dyn_cast<AttentionKernelOp>(op)) {
      Emitter streaming = createFewQueriesAttentionEmitter(attention, kernel.name, machine);
      return streaming ? std::move(streaming)
                       : createAttentionEmitter(attention, kernel.name, machine);
    }
    if (auto gradient = dyn_cast<AttentionGradKernelOp>(op))
      return createAttentionGradEmitter(gradient, kernel.name, machine);
    if (auto scatter = dyn_cast<ScatterKernelOp>(op))
      return (scatter.getInto() ? createUpdateEmitter : createScatterEmitter)(scatter, kernel.name,
                                                                              machine);
    if (auto sort = dyn_cast<SortKernelOp>(op))
      return createSortEmitter(sort, kernel.name);
    auto map = cast<MapKernelOp>(op);
    return map.getReduction() ? createReductionEmitter(map, kernel.name, machine)
                              : createElementwiseEmitter(map, kernel.name, machine);
  }

  Machine machine;
};

} // namespace
} // namespace cpu

std::unique_ptr<Target> createCpuTarget(std::string_view arch) {
  return std::make_unique<cpu::CpuTarget>(cpu::Machine::named(arch));
}

} // namespace mw
