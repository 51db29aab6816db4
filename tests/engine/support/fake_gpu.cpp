#include "engine/support/fake_gpu.h"

#include <utility>

#include "ops/offload/dispatch.h"

namespace varve::test {

FakeGpu::FakeGpu(const engine::ExpertShape& shape, int slots, bool per_layer, float cpu_cost)
    : shape_(shape),
      cache_(shape, slots, 0, per_layer),
      policies_(shape.layers(), {.cpu_cost = cpu_cost}),
      spare_(static_cast<std::int32_t>(shape.slot_bytes(slots) / ops::kOffsetBytes)),
      usable_(0, shape.slot_bytes(slots)) {}

void FakeGpu::write(std::int32_t offset, std::int32_t key) {
  const auto end_of = [&](std::int32_t at, std::int32_t whose) {
    return static_cast<std::int32_t>(at + shape_.blob_bytes[whose / shape_.experts] / ops::kOffsetBytes);
  };
  const std::int32_t end = end_of(offset, key);
  is_sound_ &= offset >= spare_ || (std::int64_t{offset} * ops::kOffsetBytes >= usable_.first &&
                                    std::int64_t{end} * ops::kOffsetBytes <= usable_.second);
  auto first = keys_by_offset_.lower_bound(offset);
  if (first != keys_by_offset_.begin() && end_of(std::prev(first)->first, std::prev(first)->second) > offset)
    --first;
  keys_by_offset_.erase(first, keys_by_offset_.lower_bound(end));
  keys_by_offset_[offset] = key;
}

void FakeGpu::restrict_to(std::int64_t begin, std::int64_t end) {
  cache_.finish_admissions(std::exchange(admissions_, {}));
  cache_.restrict_to(begin, end);
  usable_ = {begin, end};
  std::erase_if(keys_by_offset_, [&](const auto& blob) {
    const std::int64_t at = std::int64_t{blob.first} * ops::kOffsetBytes;
    return at < begin || at + shape_.blob_bytes[blob.second / shape_.experts] > end;
  });
}

int FakeGpu::step(std::span<const std::int32_t> ids, std::int64_t admission_bytes,
                  std::span<const std::int32_t> likely_ids) {
  const int picks = static_cast<int>(ids.size()) / shape_.layers();
  cache_.finish_admissions(admissions_);
  admissions_ = cache_.admit(admission_bytes);
  cache_.choose_victims(policies_, picks);
  std::vector<std::int32_t> offsets(cache_.offsets().begin(), cache_.offsets().end());
  for (const engine::Admission& admission : admissions_) write(admission.offset, admission.key);
  cache_.review();

  int misses = 0;
  std::vector<ops::ExpertAccess> access_log(picks);
  std::vector<std::int32_t> located(picks);
  std::vector<ops::CpuExpertTask> tasks(picks);
  for (int layer = 0; layer < shape_.layers(); ++layer) {
    const std::int32_t first_key = layer * shape_.experts;
    const std::int32_t* own_ids = &ids[std::size_t{1} * layer * picks];
    std::vector<std::int32_t> own_offsets(offsets.begin() + first_key,
                                          offsets.begin() + first_key + shape_.experts);
    ops::Prefetches prefetches;
    if (!likely_ids.empty()) {
      const auto likely = likely_ids.subspan(std::size_t{1} * layer * picks, picks);
      std::ranges::transform(likely, located.begin(), [&](std::int32_t id) { return own_offsets[id]; });
      ops::choose_prefetches(likely.data(), located.data(), picks / shape_.used, shape_.used, prefetches);
    }
    const ops::Offload::Decode decode{.layer = layer,
                                      .offsets = offsets.data(),
                                      .blob_bytes = static_cast<int>(shape_.blob_bytes[layer]),
                                      .fetch_buffer = spare_,
                                      .access_log = access_log.data()};
    const ops::LayerPicks own{shape_.experts, own_offsets.data(), own_ids, picks};
    std::vector<std::int16_t> missed;
    for (int pick = 0; pick < picks; ++pick) {
      located[pick] = ops::look_up(decode, own, pick);
      if (located[pick] == ops::kAbsent) missed.push_back(static_cast<std::int16_t>(pick));
    }
    ops::Dispatch result{};
    ops::dispatch(decode, policies_[layer], prefetches, own, missed.data(), static_cast<int>(missed.size()),
                  result, located.data(), tasks.data());
    is_sound_ &= result.fetch_count <= ops::kMaxFetches;
    for (const auto& [expert, offset, prefetch] : std::span(result.fetches, result.fetch_count))
      write(offset, first_key + (prefetch == ops::kAbsent ? expert : prefetches.experts[prefetch]));

    int next_task = 0;
    for (int pick = 0; pick < picks; ++pick) {
      if (located[pick] == ops::kAbsent) {
        const ops::CpuExpertTask task = tasks[next_task++];
        is_sound_ &= task.pick == pick && task.expert == own_ids[pick];
      } else {
        const auto found = keys_by_offset_.find(located[pick]);
        is_sound_ &= found != keys_by_offset_.end() && found->second == first_key + own_ids[pick];
      }
    }
    is_sound_ &= next_task == result.task_count;
    misses += result.fetch_count + result.task_count;
    cache_.apply_access_log(layer, access_log);
  }
  return misses;
}

double policy_miss_rate(const TraceShape& shape, const std::vector<std::int32_t>& trace, int slots,
                        float cpu_cost) {
  FakeGpu gpu({shape.experts, shape.used, std::vector<std::int64_t>(shape.layers, ops::kOffsetBytes)}, slots,
              false, cpu_cost);
  const std::size_t picks = std::size_t{1} * shape.layers * shape.used;
  const int warm = shape.tokens / 4;
  double misses = 0;
  for (int token = 0; token < shape.tokens; ++token) {
    const int missed = gpu.step(std::span(trace).subspan(token * picks, picks),
                                static_cast<std::int64_t>(picks / 2 * ops::kOffsetBytes));
    if (token >= warm) misses += missed;
  }
  return misses / static_cast<double>((shape.tokens - warm) * picks);
}

}  // namespace varve::test
