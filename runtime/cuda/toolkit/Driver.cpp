#include "runtime/cuda/toolkit/Driver.h"

namespace mw::cuda {

const char *Driver::describe(CUresult status) {
  const char *text = nullptr;
  MW_FUNCTION_OF(Driver().library, cuGetErrorString)(status, &text);
  return text ? text : "an unknown error";
}

const Driver &driver() {
  static const Driver loaded = [] {
    Driver fresh;
    fresh.cuInit(0);
    return fresh;
  }();
  return loaded;
}

} // namespace mw::cuda
