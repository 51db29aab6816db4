// The rules by which the GPU serves the misses of a decode step. They compile for the host too, so tests run
// them without a GPU.
#pragma once

#include <cstdint>

#include "base/portable.h"
#include "ops/offload/offload.h"

namespace varve::ops {

/// The work that one layer's misses take in a decode step.
struct Dispatch {
  struct Fetch {
    std::int32_t expert;
    std::int32_t offset;    ///< Where its blob is to go.
    std::int32_t prefetch;  ///< Its index in the prefetch buffer, or kAbsent if it must cross PCIe.
  };

  std::int32_t fetch_count;
  std::int32_t task_count;
  Fetch fetches[kMaxFetches];
};

/// Returns how many of `misses` should be fetched over PCIe, so that the transfers and the CPU end soonest.
VARVE_PORTABLE int pcie_share(int misses, const MissPolicy& policy) {
  if (policy.cpu_cost == 0) return 0;
  int taken = 0;
  while (taken < misses && taken < kMaxFetches &&
         static_cast<float>(taken + 1) <
             static_cast<float>(misses - taken) * policy.cpu_cost - policy.head_start) {
    ++taken;
  }
  return taken;
}

/// Chooses the uncached experts among the predicted `ids`, every row's best first. `ids` and their `offsets`
/// are [rows, used].
VARVE_PORTABLE void choose_prefetches(const std::int32_t* ids, const std::int32_t* offsets, int rows,
                                      int used, Prefetches& prefetches) {
  for (int rank = 0; rank < used; ++rank) {
    for (int pick = rank; pick < rows * used && prefetches.count < kMaxPrefetches; pick += used) {
      bool is_new = offsets[pick] == kAbsent;
      for (int i = 0; i < prefetches.count && is_new; ++i) is_new = prefetches.experts[i] != ids[pick];
      if (is_new) prefetches.experts[prefetches.count++] = ids[pick];
    }
  }
}

/// A layer's picks in a decode step.
struct LayerPicks {
  int experts = 0;
  std::int32_t* own_offsets = nullptr;  ///< A copy of the layer's offsets, which `dispatch` overwrites.
  const std::int32_t* ids = nullptr;
  int count = 0;
};

/// Returns the pick's offset, and logs it if that is not kAbsent. Picks may be looked up side by side.
VARVE_PORTABLE std::int32_t look_up(const Offload::Decode& layer, const LayerPicks& picks, int pick) {
  const int expert = picks.ids[pick];
  const std::int32_t offset = picks.own_offsets[expert];
  if (offset == kAbsent) return offset;
  bool is_repeat = false;
  for (int earlier = 0; earlier < pick; ++earlier) is_repeat |= picks.ids[earlier] == expert;
  layer.access_log[pick] = {static_cast<std::int16_t>(expert),
                            is_repeat ? ExpertAccess::Source::kRepeat : ExpertAccess::Source::kCache};
  return offset;
}

/// Decides how the picks that `look_up` did not find are served. `missed` lists them in ascending order. A
/// miss comes from the `arrived` prefetches if it can. Of the other misses, PCIe takes the first, since they
/// weigh most and are the likeliest to be used again, and the CPU takes the rest.
///
/// Each pick is either added to `tasks`, or gets its entry of `pick_offsets`.
VARVE_PORTABLE void dispatch(const Offload::Decode& layer, const MissPolicy& policy,
                             const Prefetches& arrived, const LayerPicks& picks, const std::int16_t* missed,
                             int missed_count, Dispatch& result, std::int32_t* pick_offsets,
                             CpuExpertTask* tasks) {
  // The loops below leave these marks in `own_offsets`.
  constexpr std::int32_t kMissed = -2;
  constexpr std::int32_t kOnCpu = -3;
  constexpr std::int32_t kFirstPrefetch = -4;  // Later prefetches count downwards.
  std::int32_t* const own_offsets = picks.own_offsets;

  int misses = 0;
  for (int i = 0; i < missed_count; ++i) {
    std::int32_t& offset = own_offsets[picks.ids[missed[i]]];
    misses += offset == kAbsent ? 1 : 0;
    offset = kMissed;
  }
  int prefetched = 0;
  for (int prefetch = 0; prefetch < arrived.count; ++prefetch) {
    if (own_offsets[arrived.experts[prefetch]] != kMissed) continue;
    own_offsets[arrived.experts[prefetch]] = kFirstPrefetch - prefetch;
    ++prefetched;
  }
  const auto is_picked = [&](std::int32_t key) {
    const int expert = key - layer.layer * picks.experts;
    bool found = false;
    for (int pick = 0; pick < picks.count && expert >= 0 && expert < picks.experts; ++pick)
      found |= picks.ids[pick] == expert;
    return found;
  };

  int over_pcie = pcie_share(misses - prefetched, policy);
  if (over_pcie > kMaxFetches - prefetched) over_pcie = kMaxFetches - prefetched;
  int fetches = 0;
  int task_count = 0;
  int next_victim = 0;
  for (int i = 0; i < missed_count; ++i) {
    const int pick = missed[i];
    const int expert = picks.ids[pick];
    std::int32_t offset = own_offsets[expert];
    ExpertAccess access{static_cast<std::int16_t>(expert)};
    if (offset == kOnCpu || offset >= 0) {
      access.source = ExpertAccess::Source::kRepeat;
    } else if (offset == kMissed && over_pcie == 0) {
      access.source = ExpertAccess::Source::kCpu;
      offset = kOnCpu;
    } else {
      const std::int32_t prefetch = offset == kMissed ? kAbsent : kFirstPrefetch - offset;
      access.source = prefetch == kAbsent ? ExpertAccess::Source::kPcie : ExpertAccess::Source::kPrefetch;
      over_pcie -= prefetch == kAbsent ? 1 : 0;
      offset = layer.fetch_buffer + fetches * (layer.blob_bytes / kOffsetBytes);
      while (next_victim < policy.victim_count && is_picked(policy.victims[next_victim].key)) ++next_victim;
      if (next_victim < policy.victim_count) {
        const Victim victim = policy.victims[next_victim];
        if (victim.key != kAbsent) layer.offsets[victim.key] = kAbsent;
        access.victim = static_cast<std::uint8_t>(next_victim++);
        offset = victim.offset;
      }
      result.fetches[fetches++] = {expert, offset, prefetch};
    }
    if (offset == kOnCpu) {
      tasks[task_count++] = {pick, expert};
    } else {
      pick_offsets[pick] = offset;
    }
    own_offsets[expert] = offset;
    layer.access_log[pick] = access;
  }
  result.fetch_count = fetches;
  result.task_count = task_count;
}

}  // namespace varve::ops
