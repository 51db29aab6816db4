#include "base/turnstile.h"

#include <chrono>

namespace varve {
namespace {

constexpr auto kAlways = [] { return true; };

}  // namespace

bool Turnstile::has_queue() {
  const std::scoped_lock lock(mutex_);
  return queue_.size() > 1;
}

bool Turnstile::enter(FunctionRef<bool()> is_still_wanted) {
  std::unique_lock lock(mutex_);
  const auto place = queue_.emplace(queue_.end());
  while (true) {
    const std::int64_t seen = changes_;
    const bool is_first = place == queue_.begin();
    lock.unlock();
    const bool is_wanted = is_still_wanted();
    lock.lock();
    if (!is_wanted) break;
    if (is_first) return true;
    changed_.wait_for(lock, std::chrono::milliseconds(100), [&] { return changes_ != seen; });
  }
  queue_.erase(place);
  ++changes_;
  changed_.notify_all();
  return false;
}

void Turnstile::leave() {
  const std::scoped_lock lock(mutex_);
  queue_.pop_front();
  ++changes_;
  changed_.notify_all();
}

Turn::Turn(Turnstile& turnstile) : Turn(turnstile, kAlways) {}

Turn::Turn(Turnstile& turnstile, FunctionRef<bool()> is_still_wanted)
    : turnstile_(&turnstile), is_held_(turnstile.enter(is_still_wanted)) {}

Turn::~Turn() {
  if (is_held_) turnstile_->leave();
}

void Turn::step_aside(FunctionRef<void()> work) {
  turnstile_->leave();
  try {
    work();
  } catch (...) {
    turnstile_->enter(kAlways);
    throw;
  }
  turnstile_->enter(kAlways);
}

}  // namespace varve
