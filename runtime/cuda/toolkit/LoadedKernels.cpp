#include "runtime/cuda/toolkit/LoadedKernels.h"

#include "support/Switch.h"

#include <iostream>
#include <map>
#include <memory>

namespace mw::cuda {

static CUtensorMap encode(const TensorMap &map, std::byte *address) {
  std::vector<cuuint64_t> sizes(map.sizes.begin(), map.sizes.end()),
      strides(map.strides.begin(), map.strides.end());
  std::vector<cuuint32_t> box(map.box.begin(), map.box.end()), steps(box.size(), 1);
  CUtensorMap encoded{};
  driver().cuTensorMapEncodeTiled(
      &encoded, CU_TENSOR_MAP_DATA_TYPE_UINT16, sizes.size(), address, sizes.data(), strides.data(),
      box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return encoded;
}

void LoadedStage::launch(StageArguments &arguments, CUstream stream) const {
  std::vector<CUtensorMap> maps;
  for (const TensorMap &map : stage.tensorMaps)
    maps.push_back(encode(map, arguments.addressOf(map.buffer, map.offset)));
  std::vector<void *> parameters;
  for (std::byte *&buffer : arguments.buffers)
    parameters.push_back(static_cast<void *>(&buffer));
  parameters.push_back(static_cast<void *>(&arguments.workspace));
  parameters.push_back(static_cast<void *>(&arguments.flops));
  for (CUtensorMap &map : maps)
    parameters.push_back(&map);
  Gpu::launch(function, stage.tasks, stage.threads, stage.sharedMemoryBytes, stream, parameters);
}

static std::vector<LoadedStage> loadStages(const Gpu &gpu,
                                           const std::vector<Kernel::Stage> &stages) {
  std::vector<LoadedStage> loaded;
  for (const Kernel::Stage &stage : stages)
    loaded.push_back(
        {stage, stage.gemm ? nullptr : gpu.function(stage.symbol, stage.sharedMemoryBytes)});
  return loaded;
}

/// Its memory is free again before the program's is allocated.
static bool passesProbe(const Gpu &gpu, CUstream stream, const Kernel::Hopper &kernel) {
  constexpr int64_t kCounterOffset = 8;
  CUdeviceptr address = 0;
  driver().cuMemAlloc(&address, kernel.probeBytes);
  std::shared_ptr<void> owner(nullptr,
                              [address](void *) { driver().cuMemFree.unchecked(address); });
  driver().cuMemsetD8Async(address, 0, kernel.probeBytes, stream);
  auto *workspace = reinterpret_cast<std::byte *>(address);
  StageArguments arguments{{}, workspace, workspace + kCounterOffset};
  for (const LoadedStage &stage : loadStages(gpu, kernel.probe))
    stage.launch(arguments, stream);
  uint32_t mismatches = 0;
  driver().cuMemcpyDtoHAsync(&mismatches, address, sizeof(mismatches), stream);
  driver().cuStreamSynchronize(stream);
  if (mismatches != 0)
    std::cerr << "meshwright: warning: on this " + gpu.name() + ", " + std::to_string(mismatches) +
                     " results of " + kernel.probe.back().symbol +
                     " differ between wgmma and mma.sync; the slower mma.sync kernel runs\n";
  return mismatches == 0;
}

LoadedKernels loadKernels(Gpu &gpu, CUstream stream, const Executable &executable,
                          const Images &images) {
  gpu.load(images.portable);
  bool usesHopper =
      isSwitchedOn("MESHWRIGHT_HOPPER_KERNELS") && images.hopper && gpu.capability() == 90;
  if (usesHopper)
    gpu.load(*images.hopper);
  // Kernels that differ only in their sizes and masks share a probe.
  std::map<std::string, bool> verdicts;
  auto isTrusted = [&](const Kernel::Hopper &kernel) {
    auto [verdict, isNew] = verdicts.try_emplace(kernel.probe.back().symbol);
    if (isNew)
      verdict->second = passesProbe(gpu, stream, kernel);
    return verdict->second;
  };
  LoadedKernels loaded;
  for (const Kernel &kernel : executable.kernels)
    loaded.push_back(usesHopper && kernel.hopper && isTrusted(*kernel.hopper)
                         ? loadStages(gpu, kernel.hopper->stages)
                         : loadStages(gpu, kernel.stages));
  return loaded;
}

} // namespace mw::cuda
