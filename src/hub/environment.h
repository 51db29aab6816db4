// The variables that Hugging Face's own clients read.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace varve::hub {

/// Nothing if the variable is unset or empty.
std::optional<std::string> variable(const char* name);

std::filesystem::path cache_folder();

/// Without a slash at its end.
std::string hub_endpoint();

/// From HF_TOKEN, or else from the file that `hf auth login` writes. Empty if there is none.
std::string hub_token();

bool is_offline();

}  // namespace varve::hub
