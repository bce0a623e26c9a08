// Outputs appear whole or not at all.
#include "support/AtomicFile.h"

#include "tests/unit/support/Refusal.h"
#include "tests/unit/support/ScratchFolder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace mw {
namespace {

class AtomicFileTest : public testing::Test {
protected:
  int64_t entries() const { return std::distance(fs::directory_iterator(folder.path()), {}); }

  ScratchFolder folder;
};

TEST_F(AtomicFileTest, TheTargetChangesOnlyAtTheCommitAndKeepsItsPermissions) {
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder.write("out", "old"), kPrivate);
  AtomicFile file(folder / "out");
  file.write("new");
  EXPECT_EQ(folder.read("out"), "old");
  file.commit();
  EXPECT_EQ(folder.read("out"), "new");
  EXPECT_EQ(fs::status(folder / "out").permissions(), kPrivate);
  EXPECT_EQ(entries(), 1);
}

TEST_F(AtomicFileTest, NothingIsLeftWithoutACommit) {
  AtomicFile(folder / "out").write("half");
  EXPECT_EQ(entries(), 0);
}

TEST_F(AtomicFileTest, NothingIsLeftAfterAFailedCommit) {
  {
    AtomicFile file(folder / "out");
    fs::create_directory(folder / "out");
    EXPECT_THROW(file.commit(), RunError);
  }
  EXPECT_EQ(entries(), 1);
}

TEST_F(AtomicFileTest, ABadPathFailsAtOnce) {
  EXPECT_REFUSED(AtomicFile(folder / "absent/out"), "absent/out: cannot be written: No such file");
  EXPECT_REFUSED(AtomicFile(folder.path()), "Is a directory");
  EXPECT_REFUSED(AtomicFile(""), "cannot be written");
  fs::create_symlink("loop", folder / "loop");
  EXPECT_REFUSED(AtomicFile(folder / "loop"), "symbolic links");
}

TEST_F(AtomicFileTest, ALinkIsFollowed) {
  fs::create_symlink("real", folder / "link");
  writeFile(folder / "link", "text");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(folder.read("real"), "text");
}

TEST_F(AtomicFileTest, APipeIsWrittenInPlace) {
  ASSERT_EQ(::mkfifo((folder / "pipe").c_str(), 0600), 0);
  int reader = ::open((folder / "pipe").c_str(), O_RDONLY | O_NONBLOCK);
  writeFile(folder / "pipe", "text");
  std::string received(4, ' ');
  EXPECT_EQ(::read(reader, received.data(), received.size()), 4);
  EXPECT_EQ(received, "text");
  EXPECT_TRUE(fs::is_fifo(folder / "pipe"));
  ::close(reader);
}

TEST_F(AtomicFileTest, ARedirectedDescriptorIsAppendedTo) {
  int log = ::open(folder.write("log", "first ").c_str(), O_WRONLY | O_APPEND);
  fs::create_symlink("/dev/fd/" + std::to_string(log), folder / "stdout");
  writeFile(folder / "stdout", "second");
  ::close(log);
  EXPECT_EQ(folder.read("log"), "first second");
}

} // namespace
} // namespace mw
