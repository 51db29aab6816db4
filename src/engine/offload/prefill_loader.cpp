#include "engine/offload/prefill_loader.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/offload/offload.h"

namespace varve::engine {

// A prefetch sends no more experts than there are picks, and so does the routing.
std::int64_t PrefillLoader::buffer_bytes(const ExpertShape& shape, int rows) {
  return std::min<std::int64_t>(shape.experts, std::int64_t{2} * rows * shape.used) * shape.largest_blob();
}

PrefillLoader::PrefillLoader(const Dependencies& deps, int chunk)
    : deps_(deps),
      id_memory_(deps.gpu.allocate_staging(sizeof(std::int32_t) * chunk * deps.shape.used)),
      offset_memory_(deps.gpu.allocate_staging(sizeof(std::int32_t) * deps.shape.experts)),
      ids_(reinterpret_cast<std::int32_t*>(id_memory_.get())),
      offsets_(reinterpret_cast<std::int32_t*>(offset_memory_.get())),
      chunk_(chunk) {}

void PrefillLoader::begin(int rows, std::int64_t first_byte, int buffers, double pcie_bytes_per_second) {
  rows_ = rows;
  buffer_count_ = buffers;
  pcie_bytes_per_second_ = pcie_bytes_per_second;
  current_layer_ = -1;
  batch_counts_.assign(deps_.shape.keys(), 0);
  for (int i = 0; i < buffers; ++i) {
    buffers_[i] = {
        static_cast<std::int32_t>((first_byte + i * buffer_bytes(deps_.shape, rows)) / ops::kOffsetBytes)};
  }
  // These experts cross PCIe while the host makes the inputs.
  for (int layer = 0; layer < std::min(buffers, deps_.shape.layers()); ++layer) prefetch_likely(layer);
}

void PrefillLoader::end() { deps_.cache.ranking().observe_prefill(batch_counts_, rows_); }

PrefillLoader::Buffer& PrefillLoader::buffer_of(int layer) {
  Buffer& buffer = buffers_[layer % buffer_count_];
  if (buffer.layer != layer) {
    const auto cached =
        deps_.cache.offsets().subspan(std::size_t{1} * layer * deps_.shape.experts, deps_.shape.experts);
    buffer = {buffer.first_offset, layer, 0, false, {cached.begin(), cached.end()}};
  }
  return buffer;
}

void PrefillLoader::send(Buffer& buffer, std::span<const int> experts) {
  const std::int64_t bytes = deps_.shape.blob_bytes[buffer.layer];
  std::vector<ExpertUpload> uploads;
  for (const int expert : experts) {
    buffer.offsets[expert] =
        static_cast<std::int32_t>(buffer.first_offset + buffer.count++ * bytes / ops::kOffsetBytes);
    uploads.push_back({buffer.layer, expert, buffer.offsets[expert]});
  }
  const std::chrono::duration<double> taken(static_cast<double>(bytes * std::ssize(experts)) /
                                            pcie_bytes_per_second_);
  pcie_free_at_ = std::max(pcie_free_at_, Clock::now()) + std::chrono::duration_cast<Clock::duration>(taken);
  deps_.uploader.send(uploads, &deps_.threads);
}

void PrefillLoader::prefetch_likely(int layer) {
  // Over several chunks, a late expert would wait behind all of the next layer's.
  const float least_rows = is_short() ? ops::kThinRows + 1 : 0;
  Buffer& buffer = buffer_of(layer);
  if (std::exchange(buffer.has_prefetched, true)) return;
  const float* frequencies =
      &deps_.cache.ranking().frequencies()[std::size_t{1} * layer * deps_.shape.experts];
  std::vector<int> likely;
  for (int expert = 0;
       expert < deps_.shape.experts && std::ssize(likely) < std::int64_t{rows_} * deps_.shape.used;
       ++expert) {
    if (buffer.offsets[expert] == ops::kAbsent &&
        frequencies[expert] * static_cast<float>(rows_) >= least_rows)
      likely.push_back(expert);
  }
  send(buffer, likely);
}

/// Takes thinly used experts out of `missing`, for as long as the CPU would end before the transfers.
void PrefillLoader::keep_for_cpu(int layer, std::vector<int>& missing) const {
  const auto rows_of = [&](int expert) { return chunk_counts_[expert]; };
  std::ranges::stable_sort(missing, {}, rows_of);
  const auto thin = std::ranges::upper_bound(missing, ops::kThinRows, {}, rows_of) - missing.begin();

  std::ptrdiff_t kept = thin;
  if (deps_.cpu_share) {
    kept = std::lround(*deps_.cpu_share * static_cast<float>(thin));
  } else if (deps_.store.pinned(layer) != nullptr) {
    const double blob_seconds = static_cast<double>(deps_.shape.blob_bytes[layer]) / pcie_bytes_per_second_;
    double lead = std::max(std::chrono::duration<double>(pcie_free_at_ - Clock::now()).count(), 0.0) +
                  blob_seconds * static_cast<double>(missing.size());
    for (kept = 0; kept < thin; ++kept) {
      lead -= deps_.cpu.seconds(layer) * CpuExperts::work_of(1, rows_of(missing[kept]));
      if (lead < 0) break;
      lead -= blob_seconds;
    }
  }
  missing.erase(missing.begin(), missing.begin() + kept);
  std::ranges::sort(missing);
}

/// Fills the CPU's queue with the picks whose experts are not on the GPU, and with their rows of the input.
std::span<const ops::CpuExpertTask> PrefillLoader::list_tasks(const Buffer& buffer, int picks,
                                                              const ops::Experts& op) {
  // Starting a copy takes as long as this many rows in it.
  constexpr int kGapRows = 12;
  const ops::CpuExpertQueue& cpu_queue = deps_.cpu_queue;
  int& count = cpu_queue.signals->task_count = 0;
  for (int pick = 0; pick < picks; ++pick) {
    if (buffer.offsets[ids_[pick]] == ops::kAbsent) cpu_queue.tasks[count++] = {pick, ids_[pick]};
  }
  const std::span tasks(cpu_queue.tasks, count);
  const std::ptrdiff_t width = op.routed.gate.columns;
  const auto row_of = [&](int task) { return tasks[task].pick / deps_.shape.used; };
  for (int first = 0, end = 1; first < count; first = end++) {
    while (end < count && row_of(end) - row_of(end - 1) <= kGapRows) ++end;
    deps_.gpu.download(cpu_queue.inputs + row_of(first) * width, op.input + row_of(first) * width,
                       sizeof(float) * width * (row_of(end - 1) - row_of(first) + 1));
  }
  if (count > 0) deps_.gpu.finish();
  std::ranges::sort(tasks, {}, &ops::CpuExpertTask::expert);
  return tasks;
}

void PrefillLoader::run(const ops::Step& step, int layer, ops::Experts op) {
  const int experts = deps_.shape.experts;
  const int picks = step.size * deps_.shape.used;
  deps_.gpu.download(ids_, op.routing.ids, sizeof(std::int32_t) * picks);
  // After this wait, the previous layer no longer uses its buffer or the CPU's queue.
  deps_.gpu.finish();

  Buffer& buffer = buffer_of(layer);
  chunk_counts_.assign(experts, 0);
  for (const std::int32_t id : std::span(ids_, picks)) ++chunk_counts_[id];
  std::vector<int> missing;
  for (int expert = 0; expert < experts; ++expert) {
    batch_counts_[layer * experts + expert] += chunk_counts_[expert];
    if (chunk_counts_[expert] > 0 && buffer.offsets[expert] == ops::kAbsent) missing.push_back(expert);
  }
  if (is_short()) keep_for_cpu(layer, missing);
  send(buffer, missing);
  const std::span<const ops::CpuExpertTask> tasks = list_tasks(buffer, picks, op);
  const bool is_new_layer = std::exchange(current_layer_, layer) != layer;
  if (is_new_layer || !missing.empty()) deps_.gpu.copy_stream()->hold_ops();
  std::ranges::copy(buffer.offsets, offsets_);

  const auto host_work = [&] {
    deps_.gpu.flush();
    if (buffer_count_ > 1 && layer + 1 < deps_.shape.layers()) prefetch_likely(layer + 1);
    if (!tasks.empty()) deps_.cpu.run(layer, tasks, deps_.cpu_queue.inputs, deps_.cpu_queue.outputs);
  };
  const FunctionRef<void()> callback = host_work;
  const ops::Offload offload{.cpu_queue = deps_.cpu_queue, .prefill = {offsets_, &callback}};
  op.routed = deps_.store.as_blobs(layer, op.routed, deps_.pool, ops::kOffsetBytes);
  op.offload = &offload;
  deps_.gpu.run(step, op);
}

}  // namespace varve::engine
