#include "hub/download/backoff.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <format>
#include <mutex>
#include <random>

#include "base/printable.h"
#include "hub/download/progress.h"
#include "hub/headers.h"
#include "hub/words.h"
#include "varve/error.h"

namespace varve::hub {
namespace {

constexpr double kFirstWaitSeconds = 0.5;
constexpr double kLongestOwnWaitSeconds = 60;
// The hub counts requests in windows of five minutes.
constexpr std::int64_t kLongestRequestedWaitSeconds = 600;

bool may_pass(const Response& response) {
  if (!response.failure.empty()) return !response.is_final;
  return response.status == 408 || response.status == 429 || response.status >= 500;
}

std::string cause_of(const Connection& connection, const Response& response) {
  if (!response.failure.empty()) return response.failure;
  const std::string message = printable(connection.header("X-Error-Message"), 300);
  return std::format("the server answered {}{}", response.status,
                     message.empty() ? "" : " (" + message + ")");
}

std::string remedy_for(const Connection& connection, const Response& response) {
  const std::string resume = "run the command again, and it goes on where it stopped";
  if (response.is_final)
    return "check HF_ENDPOINT; for a private authority, set SSL_CERT_FILE to its certificate";
  if (!response.failure.empty()) return "check the network, the proxy and HF_ENDPOINT; then " + resume;
  if (may_pass(response)) return "later, " + resume;
  // The hub answers 401 for a repository that does not exist, so as to hide the private ones.
  return connection.hub().token.empty()
             ? "check the name; for a private or gated repository, set HF_TOKEN"
             : "check the name, and that your token is valid and its account has access to the repository";
}

double own_wait(int failures) {
  // Connections that failed together should not come back together.
  std::random_device noise;
  return std::min(std::ldexp(kFirstWaitSeconds, failures - 1), kLongestOwnWaitSeconds) *
         std::uniform_real_distribution(1.0, 1.25)(noise);
}

}  // namespace

void Backoff::wait_or_throw(const Connection& connection, const Response& response,
                            const std::stop_token& stop) {
  const std::string cause = cause_of(connection, response);
  const auto requested = requested_wait(connection.header("RateLimit"), connection.header("Retry-After"));
  if (may_pass(response) && requested > kLongestRequestedWaitSeconds) {
    throw Error(
        std::format("cannot get {}: {}, and asks to wait {}", subject_, cause, time_in_words(*requested)),
        remedy_for(connection, response), Error::Kind::kDevice);
  }
  if (!may_pass(response) || ++failures_ >= (response.status == 0 ? unanswered_tries_ : kTries)) {
    throw Error(std::format("cannot get {}: {}", subject_, cause), remedy_for(connection, response),
                Error::Kind::kDevice);
  }

  const double seconds = requested ? static_cast<double>(*requested) : own_wait(failures_);
  say(std::format("{}: {}; trying again in {:.1f} s", subject_, cause, seconds));
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<double>(seconds),
                                         [] { return false; });
}

}  // namespace varve::hub
