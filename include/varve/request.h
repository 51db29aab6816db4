// What is asked of an engine, and what comes back.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "varve/model.h"

namespace varve {

/// Applied in this order: penalties, temperature, top-k, top-p, min-p. What is left unset takes the value
/// that the model's makers recommend, with or without thinking as the prompt has it.
struct Sampling {
  std::optional<float> temperature;  ///< 0 takes the likeliest token, and then no penalty is on by default.
  std::optional<int> top_k;          ///< 0 is off.
  std::optional<float> top_p;        ///< 1 is off.
  std::optional<float> min_p;        ///< 0 is off.
  std::optional<float> presence_penalty;   ///< Taken from the logit of each token that the reply holds.
  std::optional<float> frequency_penalty;  ///< The same, once for each time that it occurs.
  std::optional<float>
      repetition_penalty;             ///< Scales the logits of the prompt's and reply's tokens. 1 is off.
  std::optional<std::uint64_t> seed;  ///< Random if unset.
};

struct Request {
  Prompt prompt;
  Sampling sampling;
  std::optional<int> max_tokens;  ///< Counts reasoning too. If unset, only the context limits the reply.
};

struct Event {
  enum class Kind : std::uint8_t {
    kLoading,    ///< `done` of `total` bytes of weights are on the device.
    kReading,    ///< `done` of `total` tokens of the prompt have been read.
    kToken,      ///< `token` was generated. Its text follows, perhaps only after further tokens.
    kReasoning,  ///< `text` continues the reasoning.
    kAnswer,     ///< `text` continues the answer.
  };

  Kind kind = Kind::kAnswer;
  std::string_view text;  ///< Whole UTF-8 characters. It lasts only for the call.
  Token token = 0;
  std::int64_t done = 0;
  std::int64_t total = 0;
};

/// Called on the thread that made the request, at least once for each chunk of a prompt and for each token.
/// It returns false to cancel, ignores kinds that it does not know, and does not call the engine.
using EventHandler = std::function<bool(const Event&)>;

struct Reply {
  enum class Finish : std::uint8_t {
    kStop,         ///< The model ended its turn.
    kMaxTokens,    ///< Request::max_tokens was reached.
    kContextFull,  ///< The context has no room for another token.
    kCancelled,    ///< The handler returned false.
  };

  Finish finish = Finish::kStop;
  std::string reasoning;
  std::string answer;
  std::vector<Token> tokens;  ///< With the token that ended the turn.
  int cached_tokens = 0;      ///< Of the prompt, which did not have to be read again.
};

}  // namespace varve
