#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "server/queue.h"

namespace varve::server {

/// Totals since the start. Generated tokens and times grow while a reply does, so a plot of them is live.
struct Metrics {
  using Counter = std::atomic<std::int64_t>;

  Counter answered = 0;
  Counter cancelled = 0;
  Counter failed = 0;   ///< After they had a place in the queue.
  Counter refused = 0;  ///< Before that.
  Counter prompt_tokens = 0;
  Counter cached_tokens = 0;
  Counter drafts = 0;
  Counter accepted_drafts = 0;
  Counter generated_tokens = 0;
  Counter prompt_nanoseconds = 0;
  Counter decode_nanoseconds = 0;

  /// In Prometheus' text format.
  [[nodiscard]] std::string text(Queue::Load load, int context) const;
};

/// This process's share of RAM.
std::int64_t resident_bytes();

}  // namespace varve::server
