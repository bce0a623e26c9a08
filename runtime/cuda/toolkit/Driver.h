// The functions of the CUDA driver that the runtime calls. All are in CUDA 12.0's driver, whichever
// release the headers are of.
#pragma once

#include "runtime/cuda/Libraries.h"
#include "runtime/cuda/toolkit/Call.h"

#include <cuda.h>

namespace mw::cuda {

class Driver {
  static const char *describe(CUresult status);
  const SharedLibrary library{
      "NVIDIA's driver",
      {kDriverFile},
      "--target cuda needs a GPU to run, though not to `explain` or `compile`"};

public:
  MW_CALL(cuInit);
  MW_CALL(cuDeviceGetCount);
  MW_CALL(cuDeviceGet);
  MW_CALL(cuDeviceGetAttribute);
  MW_CALL(cuDeviceGetName);
  // This version tells the instances of a partitioned GPU apart.
  MW_CALL_AS(cuDeviceGetUuid, "cuDeviceGetUuid_v2");
  MW_CALL(cuDevicePrimaryCtxRetain);
  MW_CALL(cuDevicePrimaryCtxRelease);
  MW_CALL(cuCtxSetCurrent);
  MW_CALL(cuMemGetInfo);
  MW_CALL(cuMemAlloc);
  MW_CALL(cuMemFree);
  MW_CALL(cuMemsetD8Async);
  MW_CALL(cuMemHostAlloc);
  MW_CALL(cuMemHostGetDevicePointer);
  MW_CALL(cuMemFreeHost);
  MW_CALL(cuMemcpyAsync);
  MW_CALL(cuMemcpyHtoDAsync);
  MW_CALL(cuMemcpyDtoHAsync);
  MW_CALL(cuModuleLoadData);
  MW_CALL(cuModuleUnload);
  MW_CALL(cuModuleGetFunction);
  MW_CALL(cuFuncSetAttribute);
  MW_CALL(cuLaunchKernel);
  MW_CALL(cuTensorMapEncodeTiled);
  MW_CALL(cuStreamCreateWithPriority);
  MW_CALL(cuStreamDestroy);
  MW_CALL(cuStreamQuery);
  MW_CALL(cuStreamSynchronize);
  MW_CALL(cuStreamWaitEvent);
  MW_CALL(cuStreamWriteValue32);
  MW_CALL(cuStreamBeginCapture);
  MW_CALL(cuStreamEndCapture);
  MW_CALL(cuEventCreate);
  MW_CALL(cuEventDestroy);
  MW_CALL(cuEventRecord);
  // Later headers give this name to a version that only drivers from 12.8 on have.
  MW_CALL_AS(cuEventElapsedTime, "cuEventElapsedTime");
  MW_CALL(cuGraphInstantiate);
  MW_CALL(cuGraphUpload);
  MW_CALL(cuGraphLaunch);
  MW_CALL(cuGraphDestroy);
  MW_CALL(cuGraphExecDestroy);
};

/// Loads and starts it the first time. Throws a RunError.
const Driver &driver();

/// Whether there is a driver that finds a GPU. Throws a RunError if the driver is too old.
bool hasGpu();

} // namespace mw::cuda
