#include "server/metrics.h"

#include <unistd.h>

#include <format>
#include <fstream>

namespace varve::server {

std::string Metrics::text(Queue::Load load, int context) const {
  std::string text;
  const auto add = [&](std::string_view name, auto value, std::string_view help) {
    text += std::format("# HELP {0} {1}\n# TYPE {0} {2}\n{0} {3}\n", name, help,
                        name.ends_with("_total") ? "counter" : "gauge", value);
  };
  const auto seconds = [](const Counter& nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; };
  add("varve_requests_running", load.running, "Requests that the engine is working on.");
  add("varve_requests_waiting", load.waiting, "Requests in the queue.");
  add("varve_requests_answered_total", answered.load(), "Requests whose reply was finished.");
  add("varve_requests_cancelled_total", cancelled.load(), "Requests whose client hung up.");
  add("varve_requests_failed_total", failed.load(), "Requests on which the engine failed.");
  add("varve_requests_refused_total", refused.load(), "Requests that never reached the queue.");
  add("varve_prompt_tokens_total", prompt_tokens.load(), "Tokens of prompts, cached or read.");
  add("varve_cached_tokens_total", cached_tokens.load(), "Tokens of prompts that were not read again.");
  add("varve_drafts_total", drafts.load(), "Tokens that were guessed and put to the test.");
  add("varve_accepted_drafts_total", accepted_drafts.load(), "Those of them that stood.");
  add("varve_generated_tokens_total", generated_tokens.load(), "Tokens generated.");
  add("varve_prompt_seconds_total", seconds(prompt_nanoseconds), "Time up to each reply's first token.");
  add("varve_decode_seconds_total", seconds(decode_nanoseconds), "Time after each reply's first token.");
  add("varve_context_tokens", context, "The most tokens in a prompt and its reply.");
  add("process_resident_memory_bytes", resident_bytes(), "RAM in use, with the mapped weights.");
  return text;
}

std::int64_t resident_bytes() {
  std::int64_t mapped = 0;
  std::int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

}  // namespace varve::server
