// What lets the program run from wherever it was unpacked.
#pragma once

#include <filesystem>

namespace varve::cli {

/// The folder that holds the executable, past any links to it.
std::filesystem::path program_folder();

/// The ncurses that comes with Varve knows terminals only from the machine that built it.
void use_system_terminfo();

}  // namespace varve::cli
