#pragma once

#include <functional>

#include "engine/support/loaded_model.h"

namespace varve::test {

/// Returns a placement with a cache of `slots` experts, in a pool with `spare_bytes` more than the least that
/// it can work in.
engine::Placement cached(const std::filesystem::path& path, const model::Capacity& capacity, int slots,
                         std::int64_t spare_bytes = 0, const std::filesystem::path& mtp = {});

/// Returns stages whose layers end at `ends`, and a last one. Each has the prompt cache's RAM, and if `slots`
/// is not 0 a cache of so many experts.
std::vector<StageSetup> stages_on(const std::function<engine::Device()>& device,
                                  const std::filesystem::path& path, const model::Capacity& capacity,
                                  std::vector<int> ends, int slots = 0,
                                  const std::filesystem::path& mtp = {});

/// A long prompt and a chat's worth of steps must give one device's bits on two and three stages.
void expect_stages_to_change_nothing(const std::filesystem::path& path,
                                     const std::function<engine::Device()>& device, int chunk, int slots);

/// Runs a chat's worth of steps: a prompt of `prompt_size`, decode rows alone and in windows, a short turn,
/// and more rows. Returns the logits of all but the prompt's early rows.
Logits converse(LoadedModel& model, int prompt_size, int decoded);

/// Writes a model whose experts have Q2_0 and IQ4_NL, in shapes that the expert store reorders. Returns its
/// path.
std::filesystem::path write_reorderable_model(const std::filesystem::path& folder);

/// Runs `converse` under each placement, and expects the bits that it has with all experts on the GPU.
void expect_same_bits_wherever_experts_are(const std::filesystem::path& path,
                                           const std::function<engine::Device()>& gpu, int chunk,
                                           int decoded);

}  // namespace varve::test
