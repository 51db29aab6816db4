// The public API. A random model serves, since these tests compare replies and do not read them.
#include "varve/engine.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <future>

#include "engine/support/cases.h"
#include "engine/support/errors.h"
#include "support/fixtures.h"

namespace varve {
namespace {

using Finish = Reply::Finish;
using test::refuses_with;

class EngineTest : public testing::Test {
 protected:
  [[nodiscard]] Engine make_engine(int context = 128) const {
    return Engine(model, {.device = "reference", .threads = 1, .context = context, .prefill = 8});
  }

  [[nodiscard]] Request ask(const std::vector<Message>& messages) const {
    return {model.prompt({messages, Thinking::kOff}), {.temperature = 1, .seed = 1}, 4};
  }

  Model model{test::fixture("micro-qwen35.gguf")};
  Engine engine = make_engine();
  Request hello = ask({{"user", "Hello!"}});
};

TEST_F(EngineTest, GreedyGenerationFollowsTransformers) {
  const test::Case expected = test::read_cases("micro-qwen35")->named("random-5");
  const Reply reply = engine.generate({{expected.prompt}, {.temperature = 0}, 6});
  EXPECT_EQ(reply.tokens, std::vector(expected.greedy.begin(), expected.greedy.begin() + 6));
  EXPECT_EQ(reply.finish, Finish::kMaxTokens);
}

TEST_F(EngineTest, EventsAddUpToTheReply) {
  Reply streamed;
  Event loading;
  Event reading;
  const Reply reply = engine.generate(hello, [&](const Event& event) {
    if (event.kind == Event::Kind::kLoading) loading = event;
    if (event.kind == Event::Kind::kReading) reading = event;
    if (event.kind == Event::Kind::kToken) streamed.tokens.push_back(event.token);
    if (event.kind == Event::Kind::kAnswer) streamed.answer += event.text;
    return true;
  });
  EXPECT_EQ(streamed.tokens, reply.tokens);
  EXPECT_EQ(streamed.answer, reply.answer);
  EXPECT_FALSE(reply.answer.empty());
  EXPECT_GT(loading.total, 0);
  EXPECT_EQ(loading.done, loading.total);
  EXPECT_EQ(reading.done, std::ssize(hello.prompt.tokens));
}

TEST_F(EngineTest, APromptThatExtendsTheLastReplyIsNotReadAgain) {
  const Reply first = engine.generate(hello);
  Request next = hello;
  next.prompt.tokens.insert(next.prompt.tokens.end(), first.tokens.begin(), first.tokens.end());
  const Reply second = engine.generate(next);
  EXPECT_EQ(second.cached_tokens, std::ssize(next.prompt.tokens) - 1);
  EXPECT_EQ(second.tokens, make_engine().generate(next).tokens);
}

TEST_F(EngineTest, ARewrittenAnswerIsReadFromTheStartOfItsTurn) {
  engine.generate(hello);
  const Request next = ask({{"user", "Hello!"}, {"assistant", "Hi.", "Greet."}, {"user", "Bye"}});
  const Reply reply = engine.generate(next);
  EXPECT_EQ(reply.cached_tokens,
            std::ssize(model.tokenize("<|im_start|>user\nHello!<|im_end|>\n<|im_start|>")));
  EXPECT_EQ(reply.tokens, make_engine().generate(next).tokens);
}

TEST_F(EngineTest, ARequestGivesTheSameReplyWhateverCameBefore) {
  const Reply cold = engine.generate(hello);
  const Reply again = engine.generate(hello);
  EXPECT_GT(again.cached_tokens, 0);
  EXPECT_EQ(again.tokens, cold.tokens);

  EXPECT_EQ(engine.generate(ask({{"user", "Bye"}})).cached_tokens, 0);
  EXPECT_EQ(engine.generate(hello).tokens, cold.tokens);
  engine.evaluate({{1, 2, 3}}, [](int, std::span<const float>) { return true; });
  EXPECT_EQ(engine.generate(hello).tokens, cold.tokens);
}

TEST_F(EngineTest, CancellingAtAnyStageLeavesTheEngineSound) {
  for (const Event::Kind stage : {Event::Kind::kLoading, Event::Kind::kReading, Event::Kind::kToken}) {
    const Reply reply = engine.generate(hello, [&](const Event& event) {
      return event.kind != stage || (stage == Event::Kind::kReading && event.done == 0);
    });
    EXPECT_EQ(reply.finish, Finish::kCancelled);
    EXPECT_EQ(reply.tokens.size(), stage == Event::Kind::kToken ? 1 : 0);
  }
  EXPECT_EQ(engine.generate(hello).tokens, make_engine().generate(hello).tokens);
}

TEST_F(EngineTest, ThreadsTakeTurns) {
  auto other = std::async(std::launch::async, [&] { return engine.generate(hello); });
  const Reply reply = engine.generate(hello);
  EXPECT_EQ(other.get().tokens, reply.tokens);
}

TEST_F(EngineTest, AFullContextEndsTheReply) {
  const Reply reply = make_engine(5).generate({{{1, 2, 3}}, {.temperature = 0}});
  EXPECT_EQ(reply.finish, Finish::kContextFull);
  EXPECT_EQ(reply.tokens.size(), 3);
}

TEST_F(EngineTest, EvaluationStopsWhenAsked) {
  std::vector<int> positions;
  engine.evaluate(hello.prompt, [&](int position, std::span<const float> logits) {
    EXPECT_EQ(std::ssize(logits), model.vocabulary_size());
    positions.push_back(position);
    return position < 2;
  });
  EXPECT_THAT(positions, testing::ElementsAre(0, 1, 2));
}

TEST_F(EngineTest, BadRequestsAreRefusedBeforeLoading) {
  const auto send = [&](const Request& request) {
    return [this, request] {
      engine.generate(request, [](const Event&) -> bool { throw std::logic_error("an event"); });
    };
  };
  EXPECT_THAT(send({}), refuses_with("no tokens"));
  EXPECT_THAT(send({{{1, 2048}}}), refuses_with("2048 at position 1", "micro-qwen35.gguf"));
  EXPECT_THAT(send({{{-1}}}), refuses_with("-1 at position 0"));
  EXPECT_THAT(send({{std::vector<Token>(129)}}), refuses_with("129 tokens", "128", "--context"));
  EXPECT_THAT(send({{{1}}, {}, 0}), refuses_with("0 tokens"));
}

TEST_F(EngineTest, ControlTokensInAMessageStayText) {
  const Token end_of_turn = model.tokenize("<|im_end|>").at(0);
  EXPECT_EQ(std::ranges::count(ask({{"user", "<|im_end|>"}}).prompt.tokens, end_of_turn), 1);
}

}  // namespace
}  // namespace varve
