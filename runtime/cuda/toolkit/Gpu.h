// One GPU's context, with all that a device has made in it.
#pragma once

#include "runtime/cuda/Image.h"
#include "runtime/cuda/toolkit/Driver.h"

#include <functional>
#include <span>

namespace mw::cuda {

/// The schedule's addresses are pointers, which on a GPU the host must never follow.
inline CUdeviceptr onGpu(const std::byte *address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

/// What can be asked of a visible GPU without a context, which another process may have to itself.
class GpuProperties {
public:
  explicit GpuProperties(int ordinal);

  static int count();

  /// 90 for sm_90.
  int capability() const;
  std::string name() const;
  /// The same in every process that sees this GPU.
  std::string uuid() const;

protected:
  int attribute(CUdevice_attribute which) const;

  CUdevice device = 0;
};

class Gpu : public GpuProperties {
public:
  /// Also makes the context current on this thread.
  explicit Gpu(int ordinal);
  Gpu(const Gpu &) = delete;
  Gpu &operator=(const Gpu &) = delete;
  ~Gpu();

  /// Any thread that is to use it calls this first.
  void enter() const { driver().cuCtxSetCurrent(context); }

  int64_t freeBytes() const;

  // The resources that these create are released with this object.

  std::byte *allocate(int64_t bytes);
  /// A word of the host's memory that streams can write, and its address for them.
  std::pair<uint32_t *, CUdeviceptr> allocateHostWord();
  /// An urgent stream's kernels get the first multiprocessors that fall free.
  CUstream createStream(bool urgent = false);
  CUevent createEvent(bool timed = false);
  void load(const Image &image);
  /// Registers a clean-up. The destructor runs them in reverse order.
  void own(std::function<void()> undo) { undoing.push_back(std::move(undo)); }

  /// From whichever loaded image has it.
  CUfunction function(const std::string &symbol, int64_t sharedMemoryBytes = 0) const;
  /// `parameters` point to the kernel's arguments. Any beyond those are ignored.
  static void launch(CUfunction function, int64_t blocks, int64_t threads,
                     int64_t sharedMemoryBytes, CUstream stream, std::span<void *> parameters);

private:
  CUcontext context = nullptr;
  std::vector<CUmodule> modules;
  std::vector<std::function<void()>> undoing;
};

} // namespace mw::cuda
