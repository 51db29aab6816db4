#include "engine/offload/cpu_expert_worker.h"

#include <atomic>
#include <format>
#include <utility>

#include "base/spin.h"
#include "varve/error.h"

namespace varve::engine {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t kAborted = ops::CpuExpertQueue::kAborted;

std::uint32_t read_signal(std::uint32_t& word) {
  return std::atomic_ref(word).load(std::memory_order_acquire);
}

Error timed_out(std::chrono::milliseconds timeout) {
  return {std::format("the CPU did not finish its share of the experts within {:g} s",
                      1e-3 * static_cast<double>(timeout.count())),
          "try again; if it recurs, check whether the machine is swapping, or the model's disk has stalled",
          Error::Kind::kDevice};
}

}  // namespace

CpuExpertWorker::CpuExpertWorker(const ops::CpuExpertQueue& cpu_queue, Compute compute, Timeouts timeouts)
    : cpu_queue_(cpu_queue), compute_(std::move(compute)), timeouts_(timeouts) {
  *cpu_queue_.signals = {};
  worker_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
  watchdog_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

CpuExpertWorker::~CpuExpertWorker() { abort_step(); }

// NOLINTNEXTLINE(readability-make-member-function-const): it writes the queue's signals
void CpuExpertWorker::abort_step() {
  std::atomic_ref(cpu_queue_.signals->completed).store(kAborted, std::memory_order_release);
}

void CpuExpertWorker::await_idle() {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, timeouts_.idle, [&] { return !is_busy_; })) throw timed_out(timeouts_.idle);
}

void CpuExpertWorker::begin_step() {
  {
    const std::scoped_lock lock(mutex_);
    *cpu_queue_.signals = {};
    is_busy_ = true;
    error_ = nullptr;
    ++steps_;
  }
  changed_.notify_all();
}

void CpuExpertWorker::sleep_until_idle() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, 250ms, [&] { return !is_busy_; });
}

void CpuExpertWorker::end_step() {
  if (read_signal(cpu_queue_.signals->completed) != kAborted) return await_idle();
  const std::scoped_lock lock(mutex_);
  if (error_) std::rethrow_exception(error_);
  throw timed_out(timeouts_.step);
}

void CpuExpertWorker::serve(const std::stop_token& stop) {
  for (std::unique_lock lock(mutex_); changed_.wait(lock, stop, [&] { return is_busy_; });) {
    lock.unlock();
    try {
      serve_step();
      lock.lock();
    } catch (...) {
      lock.lock();
      error_ = std::current_exception();
      abort_step();
    }
    is_busy_ = false;
    changed_.notify_all();
  }
}

void CpuExpertWorker::serve_step() {
  ops::CpuExpertQueue::Signals& signals = *cpu_queue_.signals;
  for (std::uint32_t completed = 0;;) {
    const auto has_news = [&] {
      return read_signal(signals.submitted) != completed || read_signal(signals.closed) != 0 ||
             read_signal(signals.completed) == kAborted;
    };
    while (!poll(has_news, 50us, relax)) std::this_thread::yield();
    const std::uint32_t submitted = read_signal(signals.submitted);
    if (submitted == completed || read_signal(signals.completed) == kAborted) return;

    tasks_.assign(cpu_queue_.tasks, cpu_queue_.tasks + signals.task_count);
    compute_(static_cast<int>(submitted) - 1, tasks_);
    if (!std::atomic_ref(signals.completed).compare_exchange_strong(completed, submitted)) return;
    completed = submitted;
  }
}

/// The watchdog counts its own wake-ups and not the time, so a process that was suspended does not time out.
void CpuExpertWorker::watch(const std::stop_token& stop) {
  constexpr int kTicks = 10;
  std::condition_variable_any never;
  std::pair<std::int64_t, std::uint32_t> waiting;
  int ticks = 0;
  for (std::unique_lock lock(mutex_);
       !never.wait_for(lock, stop, timeouts_.step / kTicks, [&] { return stop.stop_requested(); });) {
    const std::pair now(steps_, read_signal(cpu_queue_.signals->submitted));
    const bool is_owed = is_busy_ && now.second > read_signal(cpu_queue_.signals->completed);
    ticks = is_owed && std::exchange(waiting, now) == now ? ticks + 1 : 0;
    if (ticks == kTicks) abort_step();
  }
}

}  // namespace varve::engine
