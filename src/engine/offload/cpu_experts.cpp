#include "engine/offload/cpu_experts.h"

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
  constexpr int kTrials = 3;
  constexpr int kMany = 4;
  const int width = store_->stack(0).gate.columns;
  const std::vector<float> input(width, 1);
  std::vector<float> outputs(std::size_t{kMany} * width);
  const auto shortest = [&](int layer, int count) {
    double best = INFINITY;
    std::vector<ops::CpuExpertTask> tasks(count);
    for (int trial = 0; trial < kTrials; ++trial) {
      // Each trial takes other experts, so that none is in the processor's caches.
      for (int i = 0; i < count; ++i) tasks[i].expert = (count * (kTrials + trial) + i) % shape_->experts;
      best = std::min(best, run_in_place(layer, tasks, input.data(), outputs.data()));
    }
    return best;
  };
  int layer = 0;
  for (; store_->blobs(layer) != nullptr; ++layer) {
    const double one = shortest(layer, 1);
    const double many = shortest(layer, kMany);
    seconds_[layer] = calibrated_[layer] = std::clamp((many - one) / (kMany - 1), one / 4, one);
    start_seconds_ += one - seconds_[layer];
  }
  start_seconds_ /= std::max(layer, 1);
}

void CpuExperts::run(int layer, std::span<const ops::CpuExpertTask> tasks, const float* inputs,
                     float* outputs) {
  if (store_->blobs(layer) == nullptr) {
    for (const ops::CpuExpertTask& task : tasks) store_->request(layer, task.expert);
    for (std::int64_t done = 0; done < std::ssize(tasks);) {
      done +=
          run_from_file(layer, tasks.subspan(done), inputs, outputs + done * store_->stack(layer).down.rows);
    }
    return;
  }

  const double taken = run_in_place(layer, tasks, inputs, outputs);
  std::bitset<ops::Routing::kMaxExperts> distinct;
  for (const ops::CpuExpertTask& task : tasks) distinct.set(task.expert);
  const double sample =
      (taken - start_seconds_) / work_of(static_cast<int>(distinct.count()), static_cast<int>(tasks.size()));
  // The bounds keep one interruption from mattering, and a busy spell from shutting the CPU out for good.
  double& seconds = seconds_[layer];
  seconds += (std::clamp(sample, seconds / 2, std::min(2 * seconds, 4 * calibrated_[layer])) - seconds) / 16;
}

double CpuExperts::run_in_place(int layer, std::span<const ops::CpuExpertTask> tasks, const float* inputs,
                                float* outputs) {
  const auto start = std::chrono::steady_clock::now();
  ids_.clear();
  for (const ops::CpuExpertTask& task : tasks) ids_.push_back(task.expert);
  multiply(layer, store_->blobs(layer), tasks, inputs, outputs);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

int CpuExperts::run_from_file(int layer, std::span<const ops::CpuExpertTask> tasks, const float* inputs,
                              float* outputs) {
  std::vector<int> experts;
  ids_.clear();
  for (const ops::CpuExpertTask& task : tasks) {
    const auto index = std::ranges::find(experts, task.expert) - experts.begin();
    if (index == kBatch) break;
    if (index == std::ssize(experts)) experts.push_back(task.expert);
    ids_.push_back(static_cast<std::int32_t>(index));
  }
  const std::int64_t bytes = shape_->blob_bytes[layer];
  threads_->try_each(std::ssize(experts),
                     [&](std::int64_t i) { store_->copy(layer, experts[i], buffer_.get() + i * bytes); });
  multiply(layer, buffer_.get(), tasks.first(ids_.size()), inputs, outputs);
  return static_cast<int>(ids_.size());
}

/// Each task is a decode row with one expert of weight 1.
void CpuExperts::multiply(int layer, const std::byte* blobs, std::span<const ops::CpuExpertTask> tasks,
                          const float* inputs, float* outputs) {
  const ops::FeedForward stack =
      store_->as_blobs(layer, store_->stack(layer), blobs, shape_->blob_bytes[layer]);
  const std::ptrdiff_t width = stack.gate.columns;
  rows_.clear();
  for (const ops::CpuExpertTask& task : tasks) {
    const float* row = inputs + task.pick / shape_->used * width;
    rows_.insert(rows_.end(), row, row + width);
  }
  ones_.assign(tasks.size(), 1);
  cpu_->run({ops::RowKind::kDecode, static_cast<int>(tasks.size())},
            ops::Experts{.input = rows_.data(),
                         .routed = stack,
                         .routing = {1, ids_.data(), ones_.data()},
                         .output = outputs});
}

}  // namespace varve::engine
