#include "base/mapped_file.h"

#include <atomic>
#include <string>
#include <system_error>

#include "base/printable.h"
#include "varve/error.h"

namespace varve {

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path) {
  const std::string name = printable(path.string());
  std::error_code error;
  const auto cannot_open = [&] {
    return Error("cannot open " + name + ": " + error.message(), error == std::errc::permission_denied
                                                                     ? "give your user permission to read it"
                                                                     : "check the path");
  };

  // Merely opening a pipe or a device can disturb it, so look first.
  const platform::FileStatus status = platform::file_status(path, error);
  if (error) throw cannot_open();
  if (!status.is_regular) {
    throw Error(name + " is not a regular file", "name a file on a disk, not a folder, a pipe or a device");
  }
  file_ = platform::File(path, platform::File::Mode::kRead, error);
  if (error) throw cannot_open();
  modified_at_ = status.modified_at;

  mapping_ = platform::Mapping(
      file_, status.bytes,
      "error: " + name +
          " was cut short, or its disk failed, while it was in use\n"
          "  check the file and start again; to replace a file in use, rename a new one over it\n",
      error);
  if (error) {
    throw Error("cannot map " + name + " into memory: " + error.message(),
                "copy it to a local disk, or lift the limit on address space (ulimit -v)",
                Error::Kind::kDevice);
  }
}

/// The system counts the users of a handle in every call. When many threads read short parts through the same
/// one, that takes most of their time, so each gets its own.
const platform::File& MappedFile::handle_for(Bytes part) const {
  constexpr std::size_t kShortBytes = 4096;
  if (part.size() > kShortBytes) return file_;
  static std::atomic<unsigned> threads;
  thread_local const unsigned thread = threads++;
  Reader& reader = (*readers_)[thread % readers_->size()];
  std::call_once(reader.opened, [&] {
    std::error_code error;
    platform::File file = file_.reopen(error);
    if (!error) reader.file = std::move(file);
  });
  return reader.file ? *reader.file : file_;
}

void MappedFile::request(Bytes part) const { mapping_.read_ahead(handle_for(part), part); }

void MappedFile::release(Bytes part) const { mapping_.release(part); }

void MappedFile::uncache(Bytes part) const {
  release(part);
  file_.drop_from_cache(offset_of(part), std::ssize(part));
}

void MappedFile::read(Bytes part, void* out) const {
  const std::error_code error =
      handle_for(part).read(offset_of(part), {static_cast<std::byte*>(out), part.size()});
  if (!error) return;
  throw Error(
      "cannot read " + printable(path_.string()) + ": " +
          (error == platform::File::kEndOfFile ? "it is shorter than when it was opened" : error.message()),
      "check its disk, and leave the file alone while Varve runs", Error::Kind::kDevice);
}

}  // namespace varve
