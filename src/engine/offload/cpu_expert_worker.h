#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "ops/offload/cpu_queue.h"

namespace varve::engine {

/// The host's end of an ops::CpuExpertQueue. During a decode step, one thread computes the tasks that the GPU
/// submits. A watchdog thread aborts the step if they take too long, since the GPU would wait for ever.
class CpuExpertWorker {
 public:
  /// Writes the queue's outputs. An exception from it fails the step.
  using Compute = std::function<void(int layer, std::span<const ops::CpuExpertTask> tasks)>;

  struct Timeouts {
    std::chrono::milliseconds step;  ///< How long the GPU waits for one layer's tasks.
    std::chrono::milliseconds idle;  ///< How long `await_idle` waits.
  };

  CpuExpertWorker(const ops::CpuExpertQueue& cpu_queue, Compute compute, Timeouts timeouts);
  ~CpuExpertWorker();
  CpuExpertWorker(const CpuExpertWorker&) = delete;
  CpuExpertWorker& operator=(const CpuExpertWorker&) = delete;

  /// Waits for the tasks of an aborted step that are still running. Throws if that times out too.
  void await_idle();

  /// Call this when the worker is idle, before a step is queued.
  void begin_step();
  /// Sleeps until the step's last tasks are done, so that the caller takes no core from them. It gives up
  /// after a while.
  void sleep_until_idle();
  /// Call this once the GPU has finished. Throws if the step was aborted.
  void end_step();
  /// Lets the GPU finish the step without waiting for the CPU. The step's results are void.
  void abort_step();

 private:
  void serve(const std::stop_token& stop);
  void serve_step();
  void watch(const std::stop_token& stop);

  ops::CpuExpertQueue cpu_queue_;
  Compute compute_;
  Timeouts timeouts_;
  std::vector<ops::CpuExpertTask> tasks_;

  std::mutex mutex_;  ///< Guards `is_busy_`, `steps_` and `error_`.
  bool is_busy_ = false;
  std::int64_t steps_ = 0;
  std::exception_ptr error_;
  std::condition_variable_any changed_;
  std::jthread worker_;
  std::jthread watchdog_;
};

}  // namespace varve::engine
