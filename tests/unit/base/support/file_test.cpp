#include "base/support/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "unit/base/support/fixtures.h"

namespace onnxc::inline base {
namespace {

namespace fs = std::filesystem;

ptrdiff_t entries_in(const std::string& folder) {
  return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
}

TEST(MappedFile, OutlivesItsNameAndHoldsNoDescriptor) {
  const ScratchFolder folder;
  for (const auto load : {MappedFile::open, MappedFile::read}) {
    for (const std::string& contents : {std::string(), std::string("a"), std::string(9000, 'b')}) {
      const std::string path = folder.write("file", contents);
      const ptrdiff_t descriptors = entries_in("/proc/self/fd");
      const auto file = load(path);
      EXPECT_EQ(entries_in("/proc/self/fd"), descriptors);
      fs::remove(path);
      EXPECT_EQ(file->text(), contents);
    }
  }
}

TEST(MappedFile, ACopyOutlivesAWriteIntoItsFile) {
  const ScratchFolder folder;
  for (const size_t size : {size_t{9}, (size_t{17} << 20) + 1}) {
    std::string contents(size, '\0');
    for (size_t i = 0; i < size; ++i) contents[i] = static_cast<char>(i % 251);
    const auto file = MappedFile::read(folder.write("a", contents));
    std::filesystem::resize_file(folder / "a", 0);
    EXPECT_TRUE(file->text() == contents);
  }
}

TEST(MappedFile, NamesThePathAndTheCause) {
  const ScratchFolder folder;
  EXPECT_TRUE(refuses([&] { MappedFile::open(folder / "absent"); }, Kind::FileUnreadable,
                      {folder / "absent", "does not exist"}));
  EXPECT_TRUE(
      refuses([&] { MappedFile::open(folder.path()); }, Kind::FileUnreadable, {"directory"}));
  EXPECT_EQ(try_read_file(folder / "absent"), std::nullopt);
}

TEST(Files, PassThroughAPipe) {
  const ScratchFolder folder;
  const std::string pipe = folder / "pipe";
  ASSERT_EQ(::mkfifo(pipe.c_str(), 0600), 0);
  const std::string contents(300000, 'x');
  const std::jthread writer([&] { write_file(pipe, contents); });
  EXPECT_EQ(MappedFile::open(pipe)->text(), contents);
  EXPECT_TRUE(fs::is_fifo(pipe));
}

TEST(AtomicFile, ChangesNothingBeforeTheCommit) {
  const ScratchFolder folder;
  const std::string path = folder.write("out", "old");
  for (const bool commit : {false, true}) {
    {
      AtomicFile file(path);
      file.write(std::as_bytes(std::span(std::string_view("new"))));
      EXPECT_EQ(try_read_file(path), "old");
      if (commit) file.commit();
    }
    EXPECT_EQ(try_read_file(path), commit ? "new" : "old");
    EXPECT_EQ(entries_in(folder.path()), 1);
  }
}

TEST(AtomicFile, KeepsTheOldFileWhenSpaceRunsOut) {
  const ScratchFolder folder;
  const std::string path = folder.write("out", "old");
  rlimit usual = {};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit small = {100, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  const auto refused =
      refuses([&] { write_file(path, std::string(200, 'x')); }, Kind::WriteFailed, {path});
  ::setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(refused);
  EXPECT_EQ(try_read_file(path), "old");
  EXPECT_EQ(entries_in(folder.path()), 1);
}

TEST(AtomicFile, WritesThroughLinks) {
  const ScratchFolder folder;
  folder.link("real/second", "target");
  const std::string link = folder.link("first", "real/second");
  for (const char* contents : {"created", "replaced"}) {
    write_file(link, contents);
    EXPECT_TRUE(fs::is_symlink(link));
    EXPECT_EQ(try_read_file(folder / "real/target"), contents);
  }
}

TEST(AtomicFile, AddsToARedirectedDescriptor) {
  const ScratchFolder folder;
  const std::string path = folder.write("log", "first ");
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_APPEND);
  write_file("/dev/fd/" + std::to_string(descriptor), "second");
  ::close(descriptor);
  EXPECT_EQ(try_read_file(path), "first second");
}

TEST(AtomicFile, HonoursTheUmaskAndAnOldMode) {
  const ScratchFolder folder;
  const mode_t usual = ::umask(027);
  const std::string path = folder.write("out", "");
  ::umask(usual);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms{0640});
  write_file(path, "again");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms{0640});
}

TEST(AtomicFile, RefusesImpossiblePaths) {
  const ScratchFolder folder;
  const std::pair<std::string, std::string> cases[] = {
      {folder / "absent/out", "folder does not exist"},
      {folder.path(), "directory"},
      {folder.link("loop", "loop"), "symbolic links"},
  };
  for (const auto& entry : cases)
    EXPECT_TRUE(refuses([&] { write_file(entry.first, ""); }, Kind::WriteFailed,
                        {entry.first, entry.second}));
}

}  // namespace
}  // namespace onnxc::inline base
