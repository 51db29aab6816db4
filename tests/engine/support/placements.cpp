#include "engine/support/placements.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <format>

#include "engine/planner/plan.h"
#include "selftest/random_inputs.h"
#include "support/fixtures.h"
#include "support/gguf_writer.h"

namespace varve::test {
namespace {

engine::ExpertShape shape_of(const gguf::ModelFile& file) {
  const model::ModelConfig config = model::read_config(file);
  return engine::WeightSizes::of(model::Weights(file, config), config).experts;
}

bool has_same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  return std::ranges::equal(std::as_bytes(std::span(a)), std::as_bytes(std::span(b)));
}

engine::Placement cached_part(const gguf::ModelFile& file, const model::ModelConfig& config,
                              const model::Capacity& capacity, int slots, std::int64_t spare_bytes) {
  const engine::ExpertShape shape = engine::WeightSizes::of(model::Weights(file, config), config).experts;
  const model::MemoryFootprint footprint = model::footprint(config, capacity, ops::KvFormat::kF16);
  const std::int64_t pages = capacity.pages() * footprint.page;
  const std::int64_t for_prompts =
      engine::chunk_workspace(config, capacity) + engine::PrefillLoader::buffer_bytes(shape, capacity.chunk);
  return {.home = engine::Placement::Home::kCached,
          .layers_in_ram = shape.layers(),
          .pool_bytes = std::max(pages + for_prompts, shape.slot_bytes(slots)) +
                        capacity.sequences * footprint.slot + shape.spare_bytes() + spare_bytes,
          .slots = slots,
          .mtp_slots = std::min(slots, 2)};
}

}  // namespace

engine::Placement cached(const std::filesystem::path& path, const model::Capacity& capacity, int slots,
                         std::int64_t spare_bytes, const std::filesystem::path& mtp) {
  const gguf::ModelFile file = gguf::ModelFile::open(path);
  return cached_part(file, config_with(file, mtp), capacity, slots, spare_bytes);
}

std::vector<StageSetup> stages_on(const std::function<engine::Device()>& device,
                                  const std::filesystem::path& path, const model::Capacity& capacity,
                                  std::vector<int> ends, int slots, const std::filesystem::path& mtp) {
  const gguf::ModelFile file = gguf::ModelFile::open(path);
  const model::ModelConfig config = config_with(file, mtp);
  ends.push_back(static_cast<int>(config.layers.size()));
  std::vector<StageSetup> stages;
  for (int begin = 0; const int end : ends) {
    const model::ModelConfig part = config.part(std::exchange(begin, end), end);
    stages.push_back(
        {device(), slots > 0 ? cached_part(file, part, capacity, slots, 8 << 20) : engine::Placement(), end});
    stages.back().placement.cache_ram = kPlenty;
  }
  return stages;
}

void expect_stages_to_change_nothing(const std::filesystem::path& path,
                                     const std::function<engine::Device()>& device, int chunk, int slots) {
  const int prompt_size = 8 * chunk + 1;
  const model::Capacity capacity{.context = prompt_size + 16, .chunk = chunk};
  LoadedModel whole(path, device(), capacity);
  const Logits expected = converse(whole, prompt_size, 2);
  for (const std::vector<int>& ends : {std::vector{2}, {2, 3}}) {
    LoadedModel split(path, stages_on(device, path, capacity, ends, ends.size() == 1 ? slots : 0), capacity);
    EXPECT_TRUE(std::ranges::equal(converse(split, prompt_size, 2), expected, has_same_bits))
        << path << ' ' << ends.size();
  }
}

Logits converse(LoadedModel& model, int prompt_size, int decoded) {
  constexpr int kWindow = 3;
  constexpr int kTurn = 5;
  const std::vector<Token> tokens =
      random_tokens(prompt_size + decoded + kWindow + kTurn + 1, model.vocabulary(), 1);
  Logits rows = model.run(std::span(tokens).first(prompt_size + decoded), prompt_size, prompt_size - 2);
  const auto keep = [&](int /*position*/, std::span<float> logits) {
    rows.emplace_back(logits.begin(), logits.end());
  };
  engine::ModelRunner& runner = model.runner();
  const engine::SequenceInput window{0, std::span(tokens).subspan(runner.length(0), kWindow)};
  runner.decode({&window, 1});
  keep(0, runner.download_logits(0, kWindow));
  engine::prefill(runner, 0, std::span(tokens).first(tokens.size() - 1), 0, keep);
  keep(0, runner.step(0, tokens.back()));
  return rows;
}

std::filesystem::path write_reorderable_model(const std::filesystem::path& folder) {
  constexpr int kHidden = 256;
  const gguf::ModelFile file = gguf::ModelFile::open(fixture("micro-qwen35moe-Q8_0.gguf"));
  const model::ModelConfig config = model::read_config(file);
  GgufWriter writer(file);
  writer.set("qwen35moe.expert_feed_forward_length", kHidden);
  unsigned seed = 0;
  for (int layer = 0; layer < std::ssize(config.layers); ++layer) {
    for (const std::string_view name : {"gate", "up", "down"}) {
      const bool is_down = name == "down";
      GgufWriter::Tensor& tensor = writer.tensor(std::format("blk.{}.ffn_{}_exps.weight", layer, name));
      tensor.type = (layer % 2 == 0) == is_down ? quant::Type::IQ4_NL : quant::Type::Q2_0;
      tensor.dims[is_down ? 0 : 1] = kHidden;
      const selftest::RandomMatrix matrix(tensor.type, static_cast<int>(tensor.dims[1] * tensor.dims[2]),
                                          static_cast<int>(tensor.dims[0]), ++seed);
      tensor.data.assign(reinterpret_cast<const char*>(matrix.view().data), matrix.view().bytes());
    }
  }
  writer.save(folder / "reorderable.gguf");
  return folder / "reorderable.gguf";
}

void expect_same_bits_wherever_experts_are(const std::filesystem::path& path,
                                           const std::function<engine::Device()>& gpu, int chunk,
                                           int decoded) {
  const int prompt_size = 2 * chunk + chunk / 4;
  const model::Capacity capacity{.context = prompt_size + decoded + 64, .chunk = chunk};
  const auto run = [&](const engine::Placement& placement, bool overlaps = false) {
    LoadedModel model(path, gpu(), capacity, placement);
    engine::Offloader* offloader = model.runner().offloader();
    // A GPU and a link that are this slow make every step overlap.
    if (overlaps) {
      engine::MissPlanner& planner = offloader->miss_planner();
      planner.gpu_bytes_per_second = planner.pcie_bytes_per_second = 1;
      planner.observe(1, {.cached = 1e6, .fetched = 1e6});
      EXPECT_TRUE(planner.overlaps(1));
    }
    Logits logits = converse(model, prompt_size, decoded);
    return std::pair(logits, offloader != nullptr ? offloader->traffic() : engine::Traffic());
  };
  const Logits expected = run({}).first;
  ASSERT_TRUE(std::ranges::all_of(expected.back(), [](float logit) { return std::isfinite(logit); }));
  const auto check = [&](const char* name, const engine::Placement& placement, bool overlaps = false) {
    const auto [logits, traffic] = run(placement, overlaps);
    EXPECT_TRUE(std::ranges::equal(logits, expected, has_same_bits)) << name;
    return traffic;
  };

  const engine::ExpertShape shape = shape_of(gguf::ModelFile::open(path));
  const std::int64_t roomy = 2 * cached(path, capacity, 0).pool_bytes + shape.layer_bytes(2);
  engine::Placement none = cached(path, capacity, 0);
  none.cpu_share = 0;
  EXPECT_GT(check("no cache, no room, all over PCIe", none).pcie.experts, 0);
  none.cpu_share = 1;
  const engine::Traffic on_cpu = check("no cache, all on the CPU", none);
  EXPECT_GT(on_cpu.cpu.experts, 0);
  EXPECT_EQ(on_cpu.uses(), on_cpu.cpu.experts);
  EXPECT_EQ(on_cpu.cache.experts + on_cpu.pcie.experts, 0);

  engine::Placement half = cached(path, capacity, shape.keys() / 2);
  half.cpu_share = 0.5F;
  const engine::Traffic shared = check("half cached and lent, misses shared", half);
  EXPECT_GT(
      std::min({shared.cache.experts, shared.pcie.experts, shared.cpu.experts, shared.admitted.experts}), 0);
  const engine::Traffic overlapped = check("half cached, and multiplied beside the fetches", half, true);
  EXPECT_GT(std::min({overlapped.cache.experts, overlapped.pcie.experts, overlapped.cpu.experts}), 0);

  EXPECT_GT(check("a quarter cached, misses prefetched", cached(path, capacity, shape.keys() / 4))
                .prefetched.experts,
            0);

  engine::Placement few = cached(path, capacity, shape.keys() / 4, roomy);
  few.per_layer = true;
  few.layers_in_ram = 1;
  check("a quarter cached by layers, mostly from the file, in prefill batches of several chunks", few);

  const engine::Traffic all = check("all cached", cached(path, capacity, shape.keys(), roomy));
  EXPECT_GT(all.uses(), 0);
  EXPECT_EQ(all.hits(), all.uses());
}

}  // namespace varve::test
