#include "runtime/cuda/toolkit/Driver.h"

namespace mw::cuda {

const char *Driver::describe(CUresult status) {
  const char *text = nullptr;
  MW_FUNCTION_OF(Driver().library, cuGetErrorString)(status, &text);
  return text ? text : "an unknown error";
}

static const Driver &unstartedDriver() {
  static const Driver loaded = [] {
    if (std::optional<int> version = driverVersion(); version && *version < 12000)
      throw RunError("NVIDIA's driver supports only CUDA " + formatVersion(*version) +
                     ", and 12 or later is needed; update it to 525 or later");
    return Driver();
  }();
  return loaded;
}

const Driver &driver() {
  static const Driver &started = []() -> const Driver & {
    unstartedDriver().cuInit(0);
    return unstartedDriver();
  }();
  return started;
}

bool hasGpu() {
  return driverVersion() && unstartedDriver().cuInit.unchecked(0) != CUDA_ERROR_NO_DEVICE;
}

} // namespace mw::cuda
