// Writes to a temporary file, and renames it over the target.
#include "support/AtomicFile.h"

#include "support/Error.h"
#include "support/Paths.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstring>
#include <optional>
#include <random>

namespace fs = std::filesystem;

namespace mw {

static const char *const kOwnDescriptors = "/proc/self/fd";
constexpr const char *kTemporaryPrefix = ".meshwright-", *kTemporarySuffix = ".tmp";
constexpr int kWriteOnly = O_WRONLY | O_CLOEXEC;

static fs::path folderOf(const fs::path &path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// The descriptor that a path such as `/dev/fd/1` stands for.
static std::optional<int> descriptorNamed(const fs::path &path) {
  std::error_code error;
  std::string name = path.filename();
  int number = 0;
  if (!fs::equivalent(folderOf(path), kOwnDescriptors, error) ||
      std::from_chars(name.data(), name.data() + name.size(), number).ec != std::errc())
    return std::nullopt;
  return number;
}

/// Stops at the name of a descriptor, whose file belongs to whoever opened it.
static fs::path followLinks(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int hop = 0; hop < kMostLinks && !descriptorNamed(path); ++hop) {
    std::error_code notLink;
    fs::path next = fs::read_symlink(path, notLink);
    if (notLink)
      break;
    path = folderOf(path) / next;
  }
  return path;
}

static fs::path freshNameBeside(const fs::path &path) {
  return folderOf(path) /
         (kTemporaryPrefix + std::to_string(std::random_device()()) + kTemporarySuffix);
}

/// Errors are ignored: some file systems cannot sync a folder, and the file is in place either way.
static void syncFolder(const fs::path &folder) {
  if (int opened = ::open(folder.c_str(), O_RDONLY | O_CLOEXEC); opened >= 0) {
    ::fsync(opened);
    ::close(opened);
  }
}

void AtomicFile::removeLeftovers(const fs::path &folder) {
  std::error_code ignored;
  for (const fs::path &file : entriesOf(folder))
    if (std::string name = file.filename();
        name.starts_with(kTemporaryPrefix) && name.ends_with(kTemporarySuffix))
      fs::remove(file, ignored);
}

AtomicFile::AtomicFile(fs::path path) : path(std::move(path)) {
  descriptor = openTarget();
  if (descriptor < 0)
    throw InputError(failure());
}

AtomicFile::~AtomicFile() {
  if (descriptor >= 0)
    ::close(descriptor);
  if (!temporary.empty())
    ::unlink(temporary.c_str());
}

int AtomicFile::openTarget() {
  fs::path resolved = followLinks(path);
  if (std::optional<int> shared = descriptorNamed(resolved))
    return ::fcntl(*shared, F_DUPFD_CLOEXEC, 0);

  struct stat status{};
  bool exists = ::stat(resolved.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode))
    return ::open(resolved.c_str(), kWriteOnly);
  if (exists ? ::access(resolved.c_str(), W_OK) != 0 : errno != ENOENT || resolved.empty())
    return -1;

  target = resolved;
  int opened = openTemporary();
  if (exists && opened >= 0)
    ::fchmod(opened, status.st_mode & ACCESSPERMS);
  return opened;
}

int AtomicFile::openTemporary() {
  // An unnamed file can be given a name later only through the folder of descriptors.
  if (::access(kOwnDescriptors, F_OK) == 0) {
    int unnamed = ::open(folderOf(target).c_str(), kWriteOnly | O_TMPFILE, DEFFILEMODE);
    if (unnamed >= 0)
      return unnamed;
  }
  temporary = freshNameBeside(target);
  return ::open(temporary.c_str(), kWriteOnly | O_CREAT | O_EXCL, DEFFILEMODE);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written >= 0)
      bytes = bytes.subspan(written);
    else if (errno != EINTR)
      throw RunError(failure());
  }
}

bool AtomicFile::replaceTarget() {
  if (::fsync(descriptor) != 0)
    return false;
  if (temporary.empty()) {
    fs::path unnamed = fs::path(kOwnDescriptors) / std::to_string(descriptor);
    fs::path name = freshNameBeside(target);
    if (::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0)
      return false;
    temporary = name;
  }
  if (::rename(temporary.c_str(), target.c_str()) != 0)
    return false;
  syncFolder(folderOf(target));
  return true;
}

void AtomicFile::commit() {
  if (!target.empty() && !replaceTarget())
    throw RunError(failure());
  temporary.clear();
  ::close(descriptor);
  descriptor = -1;
}

std::string AtomicFile::failure() const {
  const char *reason = std::strerror(errno);
  return path.string() + ": cannot be written: " + reason;
}

void writeFile(const fs::path &path, std::string_view contents) {
  AtomicFile file(path);
  file.write(contents);
  file.commit();
}

} // namespace mw
