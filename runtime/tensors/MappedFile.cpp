// Maps files, and gives their pages back.
#include "runtime/tensors/MappedFile.h"

#include "support/Error.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

namespace mw {

using Stream = std::unique_ptr<std::FILE, int (*)(std::FILE *)>;

/// A temporary file that holds all that `pipe` gives. Null on failure.
static Stream drain(std::FILE *pipe) {
  Stream copy(std::tmpfile(), std::fclose);
  if (!copy)
    return copy;
  std::array<char, 1 << 16> buffer;
  while (size_t count = std::fread(buffer.data(), 1, buffer.size(), pipe))
    if (std::fwrite(buffer.data(), 1, count, copy.get()) != count)
      break;
  if (std::ferror(pipe) || std::ferror(copy.get()) || std::fflush(copy.get()) != 0)
    copy.reset();
  return copy;
}

MappedFile::MappedFile(std::filesystem::path path) : name(std::move(path)) {
  Stream file(std::fopen(name.c_str(), "rbe"), std::fclose);
  std::error_code error;
  if (file && std::filesystem::is_fifo(name, error))
    file = drain(file.get());
  struct stat status{};
  if (!file || ::fstat(::fileno(file.get()), &status) != 0)
    refuse(std::string("cannot be read: ") + std::strerror(errno));
  if (!S_ISREG(status.st_mode))
    refuse(S_ISDIR(status.st_mode) ? "is a folder, not a file" : "is not a regular file");
  if (status.st_size == 0)
    refuse("is empty");

  size = status.st_size;
  void *address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, ::fileno(file.get()), 0);
  if (address == MAP_FAILED)
    refuse(std::string("cannot be mapped: ") + std::strerror(errno));
  mapping.reset(static_cast<char *>(address), [bytes = size](char *all) { ::munmap(all, bytes); });

  if (contents().starts_with("version https://git-lfs"))
    refuse("is a Git LFS pointer, not the file itself; run 'git lfs pull' in its repository");
}

std::shared_ptr<std::byte> MappedFile::share(size_t offset, size_t bytes) const {
  // A neighbour that shares the first or the last page just faults it in again.
  auto release = [mapping = mapping, offset, bytes](std::byte *) {
    size_t lead = offset % ::sysconf(_SC_PAGESIZE);
    ::madvise(mapping.get() + offset - lead, lead + bytes, MADV_DONTNEED);
  };
  return {reinterpret_cast<std::byte *>(mapping.get() + offset), release};
}

void MappedFile::refuse(const std::string &reason) const {
  throw InputError(name.string() + ": " + reason);
}

} // namespace mw
