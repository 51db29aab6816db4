#include "engine/images/mmproj.h"

#include "engine/companions.h"
#include "model/vision/tower_file.h"
#include "varve/error.h"

namespace varve::engine {

const model::TowerShape& TowerChoice::required() const {
  if (tower) return *tower;
  throw Error("an image needs the model's mmproj file, and " + lack,
              "start Varve with --mmproj FILE, or send only text");
}

TowerChoice choose_tower(const gguf::ModelFile& file, const model::Geometry& geometry,
                         const std::optional<std::filesystem::path>& mmproj) {
  const auto open = [&](const std::filesystem::path& path) {
    return TowerChoice{
        model::read_tower(std::make_shared<const gguf::ModelFile>(gguf::ModelFile::open(path)), geometry)};
  };
  if (mmproj) return mmproj->empty() ? TowerChoice{.lack = "that was turned off"} : open(*mmproj);
  std::optional<std::string> problem;
  for (const Companion& companion : companions_of(file.path(), "mmproj")) {
    try {
      return open(companion.path);
    } catch (const Error& error) {
      if (!problem) problem = error.cause();
    }
  }
  return {.lack = problem.value_or("there is none beside the model")};
}

}  // namespace varve::engine
