#include "runtime/MappedMemory.h"

#include "support/Error.h"
#include "support/Quantity.h"

#include <sys/mman.h>

#include <cerrno>
#include <system_error>

namespace mw {

constexpr int64_t kHugePage = int64_t{2} << 20;

void MappedMemory::Unmap::operator()(void *address) const { munmap(address, length); }

MappedMemory::MappedMemory(int64_t bytes, bool hugePages) : bytes(bytes) {
  if (bytes == 0)
    return;
  // The slack, which is never touched, lets a large block begin on a huge page's boundary.
  bool large = hugePages && bytes >= kHugePage;
  size_t length = static_cast<size_t>(bytes) + (large ? kHugePage : 0);
  void *address = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) {
    std::string reason = std::generic_category().message(errno);
    throw RunError("the system refused " + formatBytes(bytes) + " of memory (" + reason +
                   "); `meshwright explain` shows what the program needs");
  }
  mapping = {address, Unmap{length}};
  if (large) {
    std::align(kHugePage, bytes, address, length);
    // Whole huge pages only, so that no more becomes resident than was asked for.
    madvise(address, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  start = static_cast<std::byte *>(address);
}

} // namespace mw
