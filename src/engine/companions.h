// The files that are published with a model: its draft block and its vision tower.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace varve::engine {

struct Companion {
  std::filesystem::path path;
  int likeness = 0;  ///< How many letters the rest of its name starts with that the model's does too.

  /// Otherwise it is no news if it does not suit the model.
  [[nodiscard]] bool is_named_for_model() const { return likeness >= 4; }
};

/// The GGUF files near a model whose names start with `word`. Publishers keep them beside it, or one
/// folder up, or in a folder `MTP` in either place. Another model's may lie there too, so those named most
/// like this one come first.
std::vector<Companion> companions_of(const std::filesystem::path& model, std::string_view word);

}  // namespace varve::engine
