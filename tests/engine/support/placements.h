#pragma once

#include <functional>

#include "engine/support/loaded_model.h"

namespace varve::test {

/// A cache of `slots` experts, in a pool with `spare_bytes` more than the least that it can work in.
engine::Placement cached(const std::filesystem::path& path, const model::Capacity& capacity, int slots,
                         std::int64_t spare_bytes = 0, const std::filesystem::path& mtp = {});

/// A chat's worth of steps: a prompt of `prompt_size`, generated rows alone and in windows, a short turn, and
/// more rows. Returns the logits of all but the prompt's early rows.
Logits converse(LoadedModel& model, int prompt_size, int decoded);

/// Runs that under each placement, and expects the bits that it has with all experts on the card.
void expect_same_bits_wherever_experts_are(const std::filesystem::path& path,
                                           const std::function<engine::Device()>& card, int chunk,
                                           int decoded);

}  // namespace varve::test
