// An executable's native code, loaded into this process.
#pragma once

#include "runtime/Executable.h"

#include <memory>

namespace mw {

class KernelLibrary {
public:
  /// Loads the library without touching the disk, and finds every stage's symbol. Throws a RunError
  /// if either fails.
  explicit KernelLibrary(const Executable &executable);
  ~KernelLibrary();

  KernelFunction function(size_t kernel, size_t stage) const { return functions[kernel][stage]; }

private:
  class SharedObject;
  std::unique_ptr<SharedObject> object;
  std::vector<std::vector<KernelFunction>> functions;
};

} // namespace mw
