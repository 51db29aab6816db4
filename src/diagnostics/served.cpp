#include "diagnostics/served.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <random>

#include "engine/speculative/draft_rule.h"
#include "model/network.h"

namespace varve::diagnostics {
namespace {

using TokenTime = std::chrono::steady_clock::time_point;

struct TimedReply {
  Reply reply;
  std::vector<TokenTime> times;  ///< When each token came.
};

/// The sampling is what Qwen recommends without thinking.
Request random_request(const Model& model, const BenchmarkSettings& tests, std::mt19937& generator) {
  Request request{.sampling = {.temperature = 0.7F,
                               .top_k = 20,
                               .top_p = 0.8F,
                               .presence_penalty = 1.5F,
                               .seed = generator()},
                  .max_tokens = tests.served,
                  .raw = true,
                  .ignore_eos = true};
  std::uniform_int_distribution<Token> random_token(0, model.vocabulary_size() - 1);
  std::generate_n(std::back_inserter(request.prompt.tokens), tests.depth + kServedPromptTokens,
                  [&] { return random_token(generator); });
  return request;
}

TimedReply time_reply(Engine& engine, const Request& request) {
  TimedReply timed;
  timed.reply = engine.generate(request, [&](const Event& event) {
    if (event.kind == Event::Kind::kToken) timed.times.push_back(TokenTime::clock::now());
    return true;
  });
  return timed;
}

std::vector<TimedReply> run_together(Engine& engine, const std::vector<Request>& requests) {
  std::vector<std::future<TimedReply>> running;
  running.reserve(requests.size());
  for (const Request& request : requests)
    running.push_back(std::async(std::launch::async, time_reply, std::ref(engine), std::cref(request)));
  std::vector<TimedReply> replies;
  replies.reserve(running.size());
  for (std::future<TimedReply>& reply : running) replies.push_back(reply.get());
  return replies;
}

/// Returns the tokens per second while every reply has begun and none has ended.
double joint_rate(const std::vector<TimedReply>& replies) {
  TokenTime begin = TokenTime::min();
  TokenTime end = TokenTime::max();
  for (const TimedReply& timed : replies) {
    begin = std::max(begin, timed.times.at(0));
    end = std::min(end, timed.times.back());
  }
  if (end <= begin) throw Error("the replies were too short to time", "raise --served");
  std::int64_t tokens = 0;
  for (const TimedReply& timed : replies)
    tokens += std::ranges::count_if(timed.times, [&](TokenTime at) { return at > begin && at <= end; });
  return static_cast<double>(tokens) / std::chrono::duration<double>(end - begin).count();
}

/// Returns the mean share of the head that a draft reads, over the places of a reply.
double draft_head_share(std::vector<Token> tokens, std::span<const Token> reply, int vocabulary) {
  double rows = 0;
  for (const Token token : reply) {
    rows += model::draft_vocabulary(vocabulary, engine::draft_head_halvings(tokens, vocabulary));
    tokens.push_back(token);
  }
  return rows / vocabulary / static_cast<double>(reply.size());
}

}  // namespace

ServedRate time_replies(Engine& engine, const Model& model, const BenchmarkSettings& tests,
                        const std::function<void()>& on_run) {
  ServedRate served{.tokens = tests.served};
  std::mt19937 generator(1);
  Stats warm;
  for (int run = 0; run <= tests.repeat; ++run) {
    on_run();
    std::vector<Request> requests(engine.parallel());
    std::ranges::generate(requests, [&] { return random_request(model, tests, generator); });
    const std::vector<TimedReply> replies = run_together(engine, requests);
    if (run == 0) {
      served.first_rate = joint_rate(replies);
      warm = engine.stats();
      continue;
    }
    served.rates.push_back(joint_rate(replies));
    for (std::size_t index = 0; index < replies.size(); ++index) {
      const TimedReply& timed = replies[index];
      served.draft_head_share +=
          draft_head_share(requests[index].prompt.tokens, timed.reply.tokens, model.vocabulary_size()) /
          (tests.repeat * engine.parallel());
      served.steps += std::ssize(timed.reply.tokens) - timed.reply.accepted_drafts;
      served.drafts += timed.reply.drafts;
      served.accepted_drafts += timed.reply.accepted_drafts;
    }
  }
  std::ranges::sort(served.rates);
  const Stats stats = engine.stats();
  served.expert_uses = stats.expert_uses - warm.expert_uses;
  served.expert_hits = stats.expert_hits - warm.expert_hits;
  return served;
}

}  // namespace varve::diagnostics
