// A block of memory straight from the system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace mw {

/// Aligned to a page, filled with zeros, resident only once touched, and given back in full.
class MappedMemory {
public:
  /// Throws a RunError if the system refuses.
  explicit MappedMemory(int64_t bytes, bool hugePages = true);

  std::byte *data() const { return start; }
  int64_t size() const { return bytes; }

private:
  struct Unmap {
    size_t length;
    void operator()(void *address) const;
  };

  std::unique_ptr<void, Unmap> mapping;
  std::byte *start = nullptr;
  int64_t bytes;
};

} // namespace mw
