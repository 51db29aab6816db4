#include "hub/catalogue.h"

#include <gmock/gmock.h>

#include <vector>

namespace varve::hub {
namespace {

constexpr std::int64_t kGiB = std::int64_t{1} << 30;

std::string_view recommended_for(std::int64_t ram, std::int64_t vram, std::int64_t disk = 1000) {
  std::vector<Fit> fits;
  for (const Pack& pack : catalogue())
    fits.push_back(fit_of(pack, false, {ram * kGiB, vram * kGiB, disk * kGiB}));
  const Pack* pack = recommend(fits);
  return pack == nullptr ? "nothing" : pack->name;
}

TEST(Catalogue, RecommendsMoreForALargerMachine) {
  EXPECT_EQ(recommended_for(2, 0), "nothing");
  EXPECT_EQ(recommended_for(16, 8), "qwen3.5-0.8b:q8_0");
  EXPECT_EQ(recommended_for(32, 12), "qwen3.6-35b:ud-q4_k_xl");
  EXPECT_EQ(recommended_for(64, 12), "flash-next:iq3_s");
  EXPECT_EQ(recommended_for(16, 48), "flash-next:iq3_xxs");
  EXPECT_EQ(recommended_for(512, 0), "flash-next:ud-q4_k_xl");
  EXPECT_EQ(recommended_for(512, 0, 30), "qwen3.6-35b:ud-q4_k_xl");
}

TEST(Catalogue, CountsTheTableAgainstTheDiskAlone) {
  const Pack pack{.bytes = 60 * kGiB, .table_bytes = 30 * kGiB};
  EXPECT_EQ(fit_of(pack, false, {.ram = 40 * kGiB, .free_disk = 60 * kGiB}), Fit::kInRam);
  EXPECT_EQ(fit_of(pack, false, {.vram = 40 * kGiB, .free_disk = 60 * kGiB}), Fit::kOnCard);
  EXPECT_EQ(fit_of(pack, false, {.ram = 30 * kGiB, .free_disk = 60 * kGiB}), Fit::kNeedsMemory);
  EXPECT_EQ(fit_of(pack, false, {.ram = 40 * kGiB, .free_disk = 59 * kGiB}), Fit::kNeedsDisk);
  EXPECT_EQ(fit_of(pack, true, {.ram = 40 * kGiB}), Fit::kInRam);
}

}  // namespace
}  // namespace varve::hub
