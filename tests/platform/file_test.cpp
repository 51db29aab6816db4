#include "platform/file.h"

#include <gmock/gmock.h>

#include <string>
#include <thread>
#include <vector>

#include "platform/links.h"
#include "platform/mapping.h"
#include "support/fixtures.h"
#include "support/system.h"

namespace varve::platform {
namespace {

namespace fs = std::filesystem;

std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

struct Files : testing::Test {
  [[nodiscard]] std::vector<fs::path> entries() const { return {fs::directory_iterator(folder.path()), {}}; }

  test::TemporaryFolder folder;
  fs::path path = folder.path() / "file";
  std::error_code error;
};

TEST_F(Files, AreReadAndWrittenPastFourGibibytes) {
  constexpr std::int64_t kOffset = 5LL << 30;
  const File file(path, File::Mode::kUpdate, error);
  ASSERT_FALSE(error);
  ASSERT_FALSE(file.write(kOffset, bytes_of("abcdef")));
  EXPECT_EQ(file.status(error).bytes, kOffset + 6);
  std::string part(3, ' ');
  EXPECT_FALSE(file.read(kOffset + 2, std::as_writable_bytes(std::span(part))));
  EXPECT_EQ(part, "cde");
  EXPECT_EQ(file.read(kOffset + 4, std::as_writable_bytes(std::span(part))), File::kEndOfFile);
  EXPECT_LT(file_status(path, error).bytes_on_disk, 1 << 20);
  const Mapping mapping(file, kOffset + 6, "", error);
  ASSERT_FALSE(error);
  EXPECT_EQ(mapping.bytes().back(), 'f');
}

TEST_F(Files, AreReopenedButNeverAsAnotherThatHasTakenTheirName) {
  ASSERT_FALSE(replace_file(path, {bytes_of("old")}));
  const File file(path, File::Mode::kRead, error);
  const auto text_again = [&] {
    const File again = file.reopen(error);
    std::string text(3, ' ');
    return error || again.read(0, std::as_writable_bytes(std::span(text))) ? "refused" : text;
  };
  EXPECT_EQ(text_again(), "old");
  rename_file(path, folder.path() / "moved");
  ASSERT_FALSE(replace_file(path, {bytes_of("new")}));
  EXPECT_THAT(text_again(), testing::AnyOf("old", "refused"));
}

TEST_F(Files, AreNotCreatedForReading) {
  const File absent(path, File::Mode::kRead, error);
  EXPECT_EQ(error, std::errc::no_such_file_or_directory);
}

TEST_F(Files, HaveNamesInAnyScriptAndOfAnyLength) {
  const std::string name = "модель 模型 \U0001F600";
  const fs::path deep = path / std::string(200, 'a') / std::string(200, 'b') / name;
  ASSERT_FALSE(make_private_folder(deep));
  ASSERT_FALSE(replace_file(deep / name, {bytes_of("a\r\n\x1a\n")}));
  EXPECT_EQ(fs::directory_iterator(deep)->path().filename().string(), name);
  EXPECT_EQ(test::read_file(deep / name), "a\r\n\x1a\n");
  EXPECT_EQ(without_links(deep / "." / name / "absent"), without_links(deep) / name / "absent");
}

TEST_F(Files, CountTheirNames) {
  fs::create_hard_link(folder.write("first", "text"), path);
  EXPECT_EQ(file_status(path, error).names, 2);
  EXPECT_FALSE(is_link(path));
}

TEST_F(Files, AreNotUpdatedThroughALink) {
  if (!has_symbolic_links_for_all()) GTEST_SKIP() << "this system makes no symbolic links";
  fs::create_symlink(folder.write("target", "kept"), path);
  const File linked(path, File::Mode::kUpdate, error);
  EXPECT_TRUE(error);
}

TEST_F(Files, StayLockedUntilTheyAreClosed) {
  File holder(path, File::Mode::kUpdate, error);
  const File waiter(path, File::Mode::kUpdate, error);
  ASSERT_FALSE(holder.lock());
  EXPECT_EQ(waiter.try_lock(), std::errc::operation_would_block);
  holder = File();
  EXPECT_FALSE(waiter.try_lock());
}

TEST_F(Files, AreReplacedWholeByWritersThatRace) {
  const std::string halves[] = {std::string(20'000, 'a'), std::string(30'000, 'b')};
  const auto replace_often = [&](const std::string& half) {
    for (int trial = 0; trial < 50; ++trial) {
      ASSERT_FALSE(replace_file(path, {bytes_of(half), bytes_of(half)}));
      // On Windows, a stream of the standard library cannot open a file while it is being renamed.
      std::error_code failure;
      const File file(path, File::Mode::kRead, failure);
      ASSERT_FALSE(failure);
      std::string found(file.status(failure).bytes, '\0');
      ASSERT_FALSE(file.read(0, std::as_writable_bytes(std::span(found))));
      ASSERT_TRUE(found == halves[0] + halves[0] || found == halves[1] + halves[1]);
    }
  };
  std::jthread other(replace_often, halves[0]);
  replace_often(halves[1]);
  other.join();
  EXPECT_THAT(entries(), testing::ElementsAre(path));
}

TEST_F(Files, LeaveNothingBehindIfTheyCannotBeReplaced) {
  fs::create_directory(path);
  EXPECT_TRUE(replace_file(path, {bytes_of("new")}));
  EXPECT_THAT(entries(), testing::ElementsAre(path));
}

TEST_F(Files, CanBeClosedToOtherUsers) {
  fs::create_directory(path);
  fs::permissions(path, fs::perms::all);
  ASSERT_FALSE(test::is_private(path));
  ASSERT_FALSE(make_private_folder(path));
  EXPECT_TRUE(test::is_private(path));
  ASSERT_FALSE(replace_file(path / "secret", {bytes_of("text")}, Readers::kOwnerOnly));
  EXPECT_TRUE(test::is_private(path / "secret"));
}

TEST_F(Files, AreTouchedOnlyIfTheyExist) {
  EXPECT_EQ(touch_file(path), std::errc::no_such_file_or_directory);
  folder.write("file", "text");
  fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(1));
  const std::int64_t before = file_status(path, error).modified_at;
  EXPECT_FALSE(touch_file(path));
  EXPECT_GT(file_status(path, error).modified_at, before);
}

}  // namespace
}  // namespace varve::platform
