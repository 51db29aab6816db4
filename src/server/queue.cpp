#include "server/queue.h"

#include <format>

#include "server/refusal.h"

namespace varve::server {

Queue::Ticket::Ticket(Queue& queue) : queue_(&queue) {
  const std::scoped_lock lock(queue.mutex_);
  if (queue.running_ == queue.slots_ && std::ssize(queue.waiting_) >= queue.max_waiting_) {
    throw Refusal(429, std::format("the queue is full, with {} requests waiting", queue.waiting_.size()),
                  "try again later, or start the server with a larger --queue");
  }
  queue.waiting_.push_back(this);
  queue.call_next();
}

Queue::Ticket::~Ticket() {
  const std::scoped_lock lock(queue_->mutex_);
  if (has_slot_) {
    --queue_->running_;
    queue_->call_next();
  } else {
    queue_->waiting_.remove(this);
  }
}

bool Queue::Ticket::wait(const std::stop_token& cancellation) {
  std::unique_lock lock(queue_->mutex_);
  called_.wait(lock, cancellation, [this] { return has_slot_; });
  return !cancellation.stop_requested();
}

Queue::Load Queue::load() const {
  const std::scoped_lock lock(mutex_);
  return {running_, static_cast<int>(waiting_.size())};
}

void Queue::call_next() {
  if (running_ == slots_ || waiting_.empty()) return;
  ++running_;
  waiting_.front()->has_slot_ = true;
  waiting_.front()->called_.notify_one();
  waiting_.pop_front();
}

}  // namespace varve::server
