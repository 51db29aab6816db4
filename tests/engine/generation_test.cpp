#include "engine/generation.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "engine/support/errors.h"
#include "engine/support/loaded_model.h"
#include "support/fixtures.h"

namespace varve::test {
namespace {

class Generation : public testing::TestWithParam<std::string> {
 protected:
  Reply ask() {
    const EventHandler ignore = [](const Event& /*event*/) { return true; };
    engine::Responder responder(
        {&tokenizer, &masks, model.vocabulary(), tokenizer.unused_tokens()}, request,
        engine::sampling_rules(request.sampling, model::Architecture::kQwen4Exp, false), ignore);
    return engine::generate(model.runner(), conversation, tokenizer, request.prompt.tokens, responder,
                            ignore);
  }

  std::filesystem::path path = fixture("tiny-flash-Q4.gguf");
  LoadedModel model{
      path, engine::open_device(engine::DeviceChoice::parse(GetParam()), 1), {.context = 64, .chunk = 64}};
  text::Tokenizer tokenizer{text::read_vocabulary(gguf::ModelFile::open(path))};
  text::MaskCompiler masks{tokenizer};
  engine::Conversation conversation;
  Request request{
      .prompt = {.tokens = tokenizer.encode("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n")},
      .sampling = {.temperature = 0},
      .max_tokens = 3};
};

TEST_P(Generation, APoisonedStateFailsOneRequestAndIsDropped) {
  const Reply sound = ask();
  ASSERT_GT(conversation.checkpoint.tokens, 0);
  // A NaN, at the start of the first layer's state.
  std::fill_n(conversation.checkpoint.slot.begin(), sizeof(float), std::byte{0xFF});
  EXPECT_THAT([&] { ask(); }, refuses_with("not finite"));

  const Reply next = ask();
  EXPECT_EQ(next.cached_tokens, 0);
  EXPECT_EQ(next.tokens, sound.tokens);
}

INSTANTIATE_TEST_SUITE_P(Devices, Generation, testing::Values("cpu", "reference"),
                         [](const testing::TestParamInfo<std::string>& test) { return test.param; });

}  // namespace
}  // namespace varve::test
