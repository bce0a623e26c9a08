#include "codegen/cuda/CudaTarget.h"

#include "codegen/cuda/Nvrtc.h"
#include "codegen/cuda/kernels/AttentionTiling.h"
#include "codegen/cuda/kernels/Families.h"
#include "support/EmbeddedFile.h"

#include "llvm/ADT/StringSet.h"

#include <future>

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

  KernelPlan plan(const NamedKernel &kernel) const override {
    KernelPlan plan = print(kernel).plan;
    if (std::optional<HopperKernel> hopper = printForHopper(kernel)) {
      const KernelPlan &faster = hopper->printed.plan;
      const Kernel &probe = hopper->probe.plan.kernel;
      plan.kernel.hopper = {faster.kernel.stages, probe.stages, probe.sharedBytes};
      plan.kernel.sharedBytes = std::max(plan.kernel.sharedBytes, faster.kernel.sharedBytes);
      plan.queryTile = faster.queryTile;
      plan.keyTile = faster.keyTile;
    }
    return plan;
  }

  std::string generate(ArrayRef<NamedKernel> kernels) const override {
    std::string portable, forHopper;
    llvm::StringSet<> probes;
    for (const NamedKernel &kernel : kernels) {
      portable += print(kernel).text;
      if (std::optional<HopperKernel> hopper = printForHopper(kernel))
        forHopper += hopper->printed.text +
                     (probes.insert(hopper->probe.name).second ? hopper->probe.text : "");
    }
    std::future<Image> second;
    if (!forHopper.empty())
      second = std::async(std::launch::async, [&] {
        return compile(forHopper, "sm_90a",
                       {"FlashAttention", "FlashAttentionGrad", "FlashQueryGrad", "HopperAttention",
                        "HopperAttentionGrad", "HopperGroupedMatmul", "Probes"});
      });
    Images images{compile(portable, subtarget.name,
                          {"FlashAttention", "FlashAttentionGrad", "FlashQueryGrad",
                           "GroupedMatmul", "PlainAttention", "Sort", "Transfers"})};
    if (second.valid())
      images.hopper = second.get();
    return images.encode();
  }

private:
  struct HopperKernel {
    Printer printed;
    ProbePrinter probe;
  };

  Image compile(const std::string &kernels, const std::string &arch,
                ArrayRef<const char *> headers) const {
    std::string source;
    for (const char *header : headers)
      source += llvm::formatv("#include \"{0}.cuh\"\n", header);
    Image::Files files{
        {Image::kSource, source + "\nnamespace mw {\n\n" + kernels + "} // namespace mw\n"}};
    for (auto [name, text] : kDeviceHeaders)
      files[std::string(name)] = text;
    return sourceOnly ? Image{.files = files} : compileWithNvrtc(files, arch);
  }

  std::optional<HopperKernel> printForHopper(const NamedKernel &kernel) const {
    if (!subtarget.isHopper())
      return std::nullopt;
    Printer printer(kernel, subtarget);
    std::optional<ProbePrinter> probe =
        TypeSwitch<Operation *, std::optional<ProbePrinter>>(kernel.op)
            .Case([&](MatmulKernelOp op) {
              return op.isGrouped() ? printHopperGroupedMatmul(printer, op) : std::nullopt;
            })
            .Case<AttentionKernelOp, AttentionGradKernelOp>([&](auto op) {
              return printHopperAttention(printer, AttentionProblem::print(printer, op));
            })
            .Default([](Operation *) { return std::nullopt; });
    return probe ? std::optional(HopperKernel{printer, *probe}) : std::nullopt;
  }

  Printer print(const NamedKernel &kernel) const {
    Printer printer(kernel, subtarget);
    TypeSwitch<Operation *>(kernel.op)
        .Case([&](KernelGroupOp op) { printGroup(printer, op); })
        .Case([&](MatmulKernelOp op) {
          (op.isGrouped()   ? printGroupedMatmul
           : hasFewRows(op) ? printFewRowsMatmul
                            : printMatmul)(printer, op);
        })
        .Case<AttentionKernelOp, AttentionGradKernelOp>(
            [&](auto op) { printPortableStages(printer, AttentionProblem::print(printer, op)); })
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
