#include "cli/installation.h"

#include <cstdlib>
#include <system_error>

namespace varve::cli {

std::filesystem::path program_folder() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
}

void use_system_terminfo() { setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo", 0); }

}  // namespace varve::cli
