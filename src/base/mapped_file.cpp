#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

#include "base/printable.h"
#include "varve/error.h"

namespace varve {

MappedFile::MappedFile(const std::filesystem::path& path) {
  const std::string name = printable(path.native());
  const auto cannot_open = [&](int error) {
    return Error("cannot open " + name + ": " + std::generic_category().message(error),
                 error == EACCES ? "give your user permission to read it" : "check the path");
  };

  // Opening a pipe would wait for a writer, so look first.
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) throw cannot_open(errno);
  if (!S_ISREG(status.st_mode)) {
    throw Error(name + " is not a regular file", "name a file on a disk, not a folder, a pipe or a device");
  }
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw cannot_open(errno);

  const auto size = static_cast<std::size_t>(status.st_size);
  void* const address = size == 0 ? nullptr : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int error = errno;
  close(descriptor);
  if (address == MAP_FAILED) {
    throw Error("cannot map " + name + " into memory: " + std::generic_category().message(error),
                "copy it to a local disk, or lift the limit on address space (ulimit -v)",
                Error::Kind::kDevice);
  }
  bytes_ = {static_cast<std::uint8_t*>(address), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace varve
