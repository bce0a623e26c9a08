#include "codegen/cuda/CudaTarget.h"

#include "codegen/cuda/Nvrtc.h"
#include "codegen/cuda/kernels/AttentionTiling.h"
#include "codegen/cuda/kernels/Families.h"
#include "support/EmbeddedFile.h"

namespace mw {

namespace cuda {
namespace {

/// The hand-written CUDA under device/, which printed kernels include.
constexpr EmbeddedFile kDeviceHeaders[] = {
#include "codegen/cuda/DeviceHeaders.inc"
};

class CudaTarget : public Target {
public:
  CudaTarget(GpuSubtarget subtarget, bool sourceOnly)
      : subtarget(std::move(subtarget)), sourceOnly(sourceOnly) {}

  Platform platform() const override {
    return {"cuda", subtarget.name,
            subtarget.allowsTf32 ? std::vector<std::string>{"tf32"} : std::vector<std::string>()};
  }

  int64_t attentionBlock() const override { return 128; }

  bool canShareLaunch(KernelOpInterface op) const override { return cuda::canShareLaunch(op); }
  KernelPlan plan(const NamedKernel &kernel) const override { return print(kernel).plan; }

  std::string generate(ArrayRef<NamedKernel> kernels) const override {
    std::string source;
    for (const char *header : {"FlashAttention", "FlashAttentionGrad", "FlashQueryGrad",
                               "GroupedMatmul", "PlainAttention", "Sort", "Transfers"})
      source += llvm::formatv("#include \"{0}.cuh\"\n", header);
    source += "\nnamespace mw {\n\n";
    for (const NamedKernel &kernel : kernels)
      source += print(kernel).text;
    Image::Files files{{Image::kSource, source + "} // namespace mw\n"}};
    for (auto [name, text] : kDeviceHeaders)
      files[std::string(name)] = text;
    return (sourceOnly ? Image{.files = files} : compileWithNvrtc(files, subtarget.name)).encode();
  }

private:
  Printer print(const NamedKernel &kernel) const {
    Printer printer(kernel, subtarget);
    TypeSwitch<Operation *>(kernel.op)
        .Case([&](KernelGroupOp op) { printGroup(printer, op); })
        .Case([&](MatmulKernelOp op) {
          (op.isGrouped()   ? printGroupedMatmul
           : hasFewRows(op) ? printFewRowsMatmul
                            : printMatmul)(printer, op);
        })
        .Case([&](AttentionKernelOp op) { printAttention(printer, op); })
        .Case([&](AttentionGradKernelOp op) { printAttentionGrad(printer, op); })
        .Case([&](ScatterKernelOp op) { printScatter(printer, op); })
        .Case([&](SortKernelOp op) { printSort(printer, op); })
        .Case([&](MapKernelOp op) {
          (op.getReduction() ? printReduction : printElementwise)(printer, op);
        });
    return printer;
  }

  GpuSubtarget subtarget;
  bool sourceOnly;
};

} // namespace
} // namespace cuda

std::unique_ptr<Target> createCudaTarget(std::string_view arch, const CudaOptions &options) {
  cuda::GpuSubtarget subtarget = cuda::GpuSubtarget::named(arch);
  subtarget.allowsTf32 = options.allowsTf32;
  if (options.tilings) {
    cuda::TilingTable given = cuda::TilingTable::parse(*options.tilings, "--tilings");
    cuda::requireEntriesFit(given, subtarget, "--tilings");
    subtarget.tilings.insert(subtarget.tilings.begin(), given);
  }
  return std::make_unique<cuda::CudaTarget>(subtarget, options.sourceOnly);
}

} // namespace mw
