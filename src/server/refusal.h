#pragma once

#include <exception>
#include <string>
#include <utility>

#include "varve/error.h"

namespace varve::server {

/// Why a request gets no answer, before any dialect has worded it.
class Refusal : public Error {
 public:
  Refusal(int status, const std::string& cause, const std::string& remedy, std::string field = {})
      : Error(cause, remedy), status_(status), field_(std::move(field)) {}

  static Refusal context_full(int tokens, int context);
  static Refusal from(const std::exception& error);

  [[nodiscard]] int status() const { return status_; }
  /// The part of the request that is at fault, such as "messages[2].role", if one is.
  [[nodiscard]] const std::string& field() const { return field_; }
  /// The cause and the remedy, on one line.
  [[nodiscard]] std::string message() const { return cause() + "; " + remedy(); }

  /// Both are 0 unless the prompt is longer than the context.
  [[nodiscard]] int prompt_tokens() const { return prompt_tokens_; }
  [[nodiscard]] int context() const { return context_; }

 private:
  int status_;
  std::string field_;
  int prompt_tokens_ = 0;
  int context_ = 0;
};

}  // namespace varve::server
