#include "runtime/cuda/toolkit/Gpu.h"

#include "support/Quantity.h"

#include <array>

namespace mw::cuda {

GpuProperties::GpuProperties(int ordinal) { driver().cuDeviceGet(&device, ordinal); }

int GpuProperties::count() {
  int count = 0;
  driver().cuDeviceGetCount(&count);
  if (count == 0)
    throw RunError("NVIDIA's driver finds no GPU; see CUDA_VISIBLE_DEVICES");
  return count;
}

int GpuProperties::attribute(CUdevice_attribute which) const {
  int value = 0;
  driver().cuDeviceGetAttribute(&value, which, device);
  return value;
}

int GpuProperties::capability() const {
  return 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

std::string GpuProperties::name() const {
  std::array<char, 256> text{};
  driver().cuDeviceGetName(text.data(), text.size() - 1, device);
  return text.data();
}

std::string GpuProperties::uuid() const {
  CUuuid found{};
  driver().cuDeviceGetUuid(&found, device);
  return {found.bytes, sizeof(found.bytes)};
}

Gpu::Gpu(int ordinal) : GpuProperties(ordinal) {
  CUresult status = driver().cuDevicePrimaryCtxRetain.unchecked(&context, device);
  if (status == CUDA_ERROR_DEVICE_UNAVAILABLE)
    throw RunError("GPU " + std::to_string(ordinal) +
                   " is in exclusive mode and another process "
                   "has it; choose others with CUDA_VISIBLE_DEVICES");
  driver().cuDevicePrimaryCtxRetain.check(status);
  enter();
}

Gpu::~Gpu() {
  driver().cuCtxSetCurrent.unchecked(context);
  for (; !undoing.empty(); undoing.pop_back())
    undoing.back()();
  driver().cuDevicePrimaryCtxRelease.unchecked(device);
}

int64_t Gpu::freeBytes() const {
  size_t free = 0, total = 0;
  driver().cuMemGetInfo(&free, &total);
  return static_cast<int64_t>(free);
}

std::byte *Gpu::allocate(int64_t bytes) {
  CUdeviceptr address = 0;
  CUresult status = driver().cuMemAlloc.unchecked(&address, std::max<int64_t>(bytes, 1));
  if (status == CUDA_ERROR_OUT_OF_MEMORY)
    throw RunError("the GPU refused " + formatBytes(bytes) +
                   " of memory; `meshwright explain` shows what the program needs");
  driver().cuMemAlloc.check(status);
  own([address] { driver().cuMemFree.unchecked(address); });
  return reinterpret_cast<std::byte *>(address);
}

std::pair<uint32_t *, CUdeviceptr> Gpu::allocateHostWord() {
  void *word = nullptr;
  driver().cuMemHostAlloc(&word, sizeof(uint32_t), CU_MEMHOSTALLOC_DEVICEMAP);
  own([word] { driver().cuMemFreeHost.unchecked(word); });
  CUdeviceptr address = 0;
  driver().cuMemHostGetDevicePointer(&address, word, 0);
  return {static_cast<uint32_t *>(word), address};
}

CUstream Gpu::createStream(bool urgent) {
  CUstream stream = nullptr;
  // Lower numbers go first, and the driver brings them into its range.
  driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, urgent ? -100 : 0);
  own([stream] { driver().cuStreamDestroy.unchecked(stream); });
  return stream;
}

CUevent Gpu::createEvent(bool timed) {
  CUevent event = nullptr;
  driver().cuEventCreate(&event, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING);
  own([event] { driver().cuEventDestroy.unchecked(event); });
  return event;
}

/// A driver loads the cubins of any CUDA of its own major version, but no PTX that is later than
/// itself.
void Gpu::load(const Image &image) {
  if (image.cubin.empty())
    throw InputError("the program was compiled with --source-only, and so has no code to run");
  int supported = driverVersion().value_or(0);
  auto tooNew = [&] {
    return RunError("the kernels were compiled by CUDA " + formatVersion(image.cudaVersion()) +
                    ", but NVIDIA's driver supports only " + formatVersion(supported) +
                    "; update the driver, or compile with --arch sm_" +
                    std::to_string(capability()) + " where the NVRTC of CUDA " +
                    std::to_string(supported / 1000) + " is installed");
  };
  if (image.cudaVersion() / 1000 > supported / 1000)
    throw tooNew();
  CUmodule module = nullptr;
  CUresult status = driver().cuModuleLoadData.unchecked(&module, image.cubin.data());
  if (status == CUDA_ERROR_NO_BINARY_FOR_GPU)
    status = driver().cuModuleLoadData.unchecked(&module, image.annotatedPtx().c_str());
  if (status == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
    throw tooNew();
  driver().cuModuleLoadData.check(status);
  own([module] { driver().cuModuleUnload.unchecked(module); });
  modules.push_back(module);
}

CUfunction Gpu::function(const std::string &symbol, int64_t sharedMemoryBytes) const {
  constexpr int64_t kWithoutAsking = 48 << 10;
  CUfunction found = nullptr;
  CUresult status = CUDA_ERROR_NOT_FOUND;
  for (CUmodule module : modules)
    if (status == CUDA_ERROR_NOT_FOUND)
      status = driver().cuModuleGetFunction.unchecked(&found, module, symbol.c_str());
  driver().cuModuleGetFunction.check(status);
  if (sharedMemoryBytes > attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN))
    throw InputError("the kernels need " + formatBytes(sharedMemoryBytes) +
                     " of shared memory, which this GPU lacks; compile with --arch sm_" +
                     std::to_string(capability()));
  if (sharedMemoryBytes > kWithoutAsking)
    driver().cuFuncSetAttribute(found, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                static_cast<int>(sharedMemoryBytes));
  return found;
}

void Gpu::launch(CUfunction function, int64_t blocks, int64_t threads, int64_t sharedMemoryBytes,
                 CUstream stream, std::span<void *> parameters) {
  // Too many blocks must fail, and not wrap around.
  driver().cuLaunchKernel(function, std::min<int64_t>(blocks, UINT32_MAX), 1, 1, threads, 1, 1,
                          sharedMemoryBytes, stream, parameters.data(), nullptr);
}

} // namespace mw::cuda
