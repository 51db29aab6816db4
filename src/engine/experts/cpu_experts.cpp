#include "engine/experts/cpu_experts.h"

#include <algorithm>
#include <bitset>
#include <chrono>
#include <cmath>

namespace varve::engine {

CpuExperts::CpuExperts(const ExpertStore& store, const ExpertShape& shape, ops::Backend& cpu,
                       ThreadPool& threads)
    : store_(&store),
      shape_(&shape),
      cpu_(&cpu),
      threads_(&threads),
      buffer_(cpu.allocate(buffer_bytes(shape))),
      seconds_(shape.layers(), INFINITY),
      calibrated_(seconds_) {}

void CpuExperts::calibrate() {
  constexpr int kRounds = 3;
  const int count = std::min(3, shape_->used);
  const int width = store_->stack(0).gate.columns;
  const std::vector<float> input(width, 1);
  std::vector<float> outputs(std::size_t{1} * count * width);
  std::vector<ops::Errand> errands(count);
  for (int n = 0; n < kRounds * shape_->layers(); ++n) {
    const int layer = n % shape_->layers();
    if (store_->records(layer) == nullptr) continue;
    // Other experts each time, so that none is in the processor's caches.
    for (int i = 0; i < count; ++i) errands[i] = {i, (n + i) % shape_->experts};
    seconds_[layer] = INFINITY;
    run(layer, errands, input.data(), outputs.data());
    seconds_[layer] = calibrated_[layer] = std::min(calibrated_[layer], seconds_[layer]);
  }
}

void CpuExperts::run(int layer, std::span<const ops::Errand> errands, const float* inputs, float* outputs) {
  const ops::FeedForward& stack = store_->stack(layer);
  if (store_->records(layer) == nullptr) {
    for (const ops::Errand& errand : errands) store_->request(layer, errand.expert);
    for (std::int64_t done = 0; done < std::ssize(errands);) {
      done += run_from_file(layer, errands.subspan(done), inputs, outputs + done * stack.down.rows);
    }
    return;
  }

  const auto start = std::chrono::steady_clock::now();
  std::bitset<ops::Routing::kMaxExperts> distinct;
  ids_.clear();
  for (const ops::Errand& errand : errands) distinct.set(ids_.emplace_back(errand.expert));
  multiply(as_records(stack, store_->records(layer), shape_->record_bytes[layer]), errands, inputs, outputs);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;

  // The bounds keep one interruption from mattering, and a busy spell from shutting the CPU out for good.
  const double sample =
      taken.count() / work_of(static_cast<int>(distinct.count()), static_cast<int>(errands.size()));
  double& seconds = seconds_[layer];
  seconds = std::isinf(seconds)
                ? sample
                : seconds + (std::min({sample, 2 * seconds, 4 * calibrated_[layer]}) - seconds) / 16;
}

int CpuExperts::run_from_file(int layer, std::span<const ops::Errand> errands, const float* inputs,
                              float* outputs) {
  std::vector<int> experts;
  ids_.clear();
  for (const ops::Errand& errand : errands) {
    const auto index = std::ranges::find(experts, errand.expert) - experts.begin();
    if (index == kBatch) break;
    if (index == std::ssize(experts)) experts.push_back(errand.expert);
    ids_.push_back(static_cast<std::int32_t>(index));
  }
  const std::int64_t bytes = shape_->record_bytes[layer];
  threads_->try_each(std::ssize(experts),
                     [&](std::int64_t i) { store_->copy(layer, experts[i], buffer_.get() + i * bytes); });
  multiply(as_records(store_->stack(layer), buffer_.get(), bytes), errands.first(ids_.size()), inputs,
           outputs);
  return static_cast<int>(ids_.size());
}

/// Each errand is a generated row with one expert of weight 1.
void CpuExperts::multiply(const ops::FeedForward& stack, std::span<const ops::Errand> errands,
                          const float* inputs, float* outputs) {
  const std::ptrdiff_t width = stack.gate.columns;
  rows_.clear();
  for (const ops::Errand& errand : errands) {
    const float* row = inputs + errand.pick / shape_->used * width;
    rows_.insert(rows_.end(), row, row + width);
  }
  ones_.assign(errands.size(), 1);
  cpu_->run({ops::RowKind::kGenerated, static_cast<int>(errands.size())},
            ops::Experts{.input = rows_.data(),
                         .routed = stack,
                         .routing = {1, ids_.data(), ones_.data()},
                         .output = outputs});
}

}  // namespace varve::engine
