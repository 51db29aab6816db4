#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <stop_token>

namespace varve::server {

/// Hands out the engine's slots, first come first served.
class Queue {
 public:
  Queue(int slots, int max_waiting) : slots_(slots), max_waiting_(max_waiting) {}

  /// A place in the queue, and in time a slot. Its end gives up whichever it holds.
  class Ticket {
   public:
    /// Throws a 429 if the queue is full.
    explicit Ticket(Queue& queue);
    ~Ticket();
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;

    /// Waits for the slot. Returns false if `cancellation` fired.
    bool wait(const std::stop_token& cancellation);

   private:
    friend class Queue;
    Queue* queue_;
    std::condition_variable_any called_;
    bool has_slot_ = false;
  };

  struct Load {
    int running = 0;
    int waiting = 0;
  };
  [[nodiscard]] Load load() const;

 private:
  void call_next();

  int slots_;
  int max_waiting_;
  mutable std::mutex mutex_;  ///< Guards the rest, and each ticket's `has_slot_`.
  int running_ = 0;
  std::list<Ticket*> waiting_;
};

}  // namespace varve::server
