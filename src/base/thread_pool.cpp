// A job is over when its tasks are, not when every worker has seen it. So a worker that the system has put
// aside delays nobody unless it holds a task, and idle workers offer their core to keep that rare.
#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <format>
#include <fstream>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/limits.h"
#include "base/spin.h"
#include "varve/error.h"

namespace varve {
namespace {

using namespace std::chrono_literals;

constexpr int kCacheLine = 64;
/// Covers the serial work between two jobs of a token.
constexpr auto kWorkerSpin = 30us;
/// Covers the sampling between two tokens.
constexpr auto kWorkerYield = 2ms;
/// Covers the last task of a short job.
constexpr auto kCallerSpin = 200us;

/// The logical CPUs that this thread may use, by physical core.
std::vector<std::vector<int>> allowed_cores() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof(allowed), &allowed);
  std::map<int, std::vector<int>> by_first_sibling;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    int first = cpu;
    std::ifstream(std::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> first;
    by_first_sibling[first].push_back(cpu);
  }
  std::vector<std::vector<int>> cores;
  cores.reserve(by_first_sibling.size());
  for (auto& [first, cpus] : by_first_sibling) cores.push_back(std::move(cpus));
  return cores;
}

/// Deals the cores out to the threads. With cores to spare each gets several, so that the system can keep two
/// processes apart. The caller's hand stays free for it.
void pin(std::thread& worker, int thread, int threads, const std::vector<std::vector<int>>& cores) {
  if (threads > std::ssize(cores)) return;
  cpu_set_t hand;
  CPU_ZERO(&hand);
  for (int core = thread; core < std::ssize(cores); core += threads) {
    for (const int cpu : cores[core]) CPU_SET(cpu, &hand);
  }
  pthread_setaffinity_np(worker.native_handle(), sizeof(hand), &hand);
}

/// The tasks dealt to one thread. It takes them from the front, and the others take them from the back.
class alignas(kCacheLine) Hand {
 public:
  void deal(std::int64_t first, std::int64_t end) {
    tasks_.store({static_cast<int>(first), static_cast<int>(end)}, std::memory_order_release);
  }

  [[nodiscard]] bool starts_with(std::int64_t task) const {
    const Tasks left = tasks_;
    return left.first == task && left.first < left.end;
  }

  std::optional<int> take(bool from_front) {
    for (Tasks left = tasks_; left.first < left.end;) {
      const Tasks rest = from_front ? Tasks{left.first + 1, left.end} : Tasks{left.first, left.end - 1};
      if (tasks_.compare_exchange_weak(left, rest)) return from_front ? left.first : rest.end;
    }
    return std::nullopt;
  }

 private:
  struct alignas(8) Tasks {
    int first;
    int end;
  };

  std::atomic<Tasks> tasks_;
};

}  // namespace

struct ThreadPool::State {
  explicit State(int threads) : hands(threads) {}

  ~State() {
    stopping = true;
    announce();
    for (std::thread& worker : workers) worker.join();
  }

  void announce() {
    ++generation;
    generation.notify_all();
  }

  /// The job cannot end while this thread holds a task or has not reported one, so it is read after a claim.
  void take_tasks(int thread) {
    std::int64_t done = 0;
    for (; unclaimed > 0; ++done) {
      const std::int64_t left = unclaimed.fetch_sub(1);
      if (left <= 0) break;
      (*work)(tasks - left, thread);
    }
    for (std::size_t i = 0; i < hands.size(); ++i) {
      Hand& hand = hands[(thread + i) % hands.size()];
      for (; const auto task = hand.take(i == 0); ++done) (*work)(*task, thread);
    }
    if (done > 0 && unfinished.fetch_sub(done) == done) {
      finished = 1;
      finished.notify_one();
    }
  }

  void serve(int thread) {
    for (std::uint32_t seen = 0;;) {
      const auto is_new = [&] { return generation != seen; };
      if (!poll(is_new, kWorkerSpin, relax) && !poll(is_new, kWorkerYield, sched_yield))
        generation.wait(seen);
      seen = generation;
      if (stopping) return;
      take_tasks(thread);
    }
  }

  /// Comes before the job's tasks are offered, since a worker may claim one at any time.
  void open(std::int64_t count, const FunctionRef<void(std::int64_t, int)>& job) {
    work = &job;
    tasks = count;
    finished = 0;
    unfinished = count;
  }

  void complete() {
    announce();
    take_tasks(0);
    if (!poll([&] { return finished != 0; }, kCallerSpin, relax)) finished.wait(0);
  }

  std::vector<std::thread> workers;
  std::vector<Hand> hands;

  alignas(kCacheLine) std::atomic<std::uint32_t> generation = 0;
  std::atomic<bool> stopping = false;
  const FunctionRef<void(std::int64_t, int)>* work = nullptr;
  std::int64_t tasks = 0;

  alignas(kCacheLine) std::atomic<std::int64_t> unclaimed = 0;
  std::atomic<std::int64_t> unfinished = 0;
  alignas(kCacheLine) std::atomic<std::uint32_t> finished = 0;
};

ThreadPool::ThreadPool(int threads) {
  if (threads < 1 || threads > kMaxThreads) {
    throw Error(std::format("cannot run on {} threads", threads),
                std::format("give --threads a number from 1 to {}", kMaxThreads));
  }
  state_ = std::make_unique<State>(threads);
  const auto cores = allowed_cores();
  for (int thread = 1; thread < threads; ++thread) {
    try {
      pin(state_->workers.emplace_back(&State::serve, state_.get(), thread), thread, threads, cores);
    } catch (const std::system_error& error) {
      throw Error(std::format("the system refused thread {} of {}: {}", thread + 1, threads, error.what()),
                  "try a smaller --threads", Error::Kind::kDevice);
    }
  }
}

ThreadPool::~ThreadPool() = default;

int ThreadPool::default_threads() {
  const double cores = std::min(static_cast<double>(allowed_cores().size()), cpu_quota());
  return std::clamp(static_cast<int>(cores), 1, kMaxThreads);
}

int ThreadPool::threads() const { return static_cast<int>(state_->workers.size()) + 1; }

void ThreadPool::for_each(std::int64_t tasks, FunctionRef<void(std::int64_t, int)> work) {
  State& state = *state_;
  if (tasks <= 1 || state.workers.empty()) {
    for (std::int64_t task = 0; task < tasks; ++task) work(task, 0);
    return;
  }
  state.open(tasks, work);
  state.unclaimed = tasks;
  state.complete();
}

void ThreadPool::try_each(std::int64_t tasks, FunctionRef<void(std::int64_t)> work) {
  std::atomic_flag failed;
  std::exception_ptr error;
  for_each(tasks, [&](std::int64_t task, int /*thread*/) {
    try {
      work(task);
    } catch (...) {
      if (!failed.test_and_set()) error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
}

void ThreadPool::stream(std::int64_t tasks, FunctionRef<void(std::int64_t, int, bool)> work) {
  State& state = *state_;
  if (tasks <= 1 || state.workers.empty()) {
    for (std::int64_t task = 0; task < tasks; ++task) work(task, 0, task + 1 < tasks);
    return;
  }
  const auto with_outlook = [&](std::int64_t task, int thread) {
    work(task, thread, state.hands[thread].starts_with(task + 1));
  };
  const FunctionRef<void(std::int64_t, int)> job = with_outlook;
  state.open(tasks, job);
  const std::int64_t hands = std::ssize(state.hands);
  for (int i = 0; i < hands; ++i) state.hands[i].deal(tasks * i / hands, tasks * (i + 1) / hands);
  state.complete();
}

}  // namespace varve
