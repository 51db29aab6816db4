#include <gmock/gmock.h>

#include <random>

#include "engine/loader.h"
#include "engine/sidecars/mtp_file.h"
#include "engine/support/errors.h"
#include "engine/support/rig.h"
#include "support/fixtures.h"
#include "support/gguf_writer.h"

namespace varve::test {
namespace {

using engine::SpeculationController;

TEST(NgramProposer, FindsTheLongestAndThenTheLatestMatch) {
  std::mt19937 random(1);
  std::vector<Token> tokens{0};
  engine::NgramProposer lookup(tokens);
  for (int size = 2; size < 300; ++size) {
    lookup.push(tokens.emplace_back(static_cast<Token>(random() % 3)));
    engine::NgramProposer::Match best;
    for (int end = size - 1; end > 0; --end) {
      const auto length = static_cast<int>(
          std::mismatch(tokens.rend() - end, tokens.rend(), tokens.rbegin()).second - tokens.rbegin());
      if (length >= engine::NgramProposer::kShortestMatch && length > best.length) best = {length, end};
    }
    ASSERT_EQ(std::pair(lookup.match().length, lookup.match().end), std::pair(best.length, best.end));
  }
}

TEST(NgramProposer, AMatchThatOverlapsTheEndRepeats) {
  const engine::NgramProposer lookup(std::vector<Token>{9, 1, 2, 1, 2, 1});
  for (int index = 0; index < 5; ++index) EXPECT_EQ(lookup.draft(lookup.match(), index), 2 - index % 2);
}

/// How sure the MTP block is of a draft, and the chance that the draft is right.
using Guess = std::pair<std::uint8_t, double>;

/// The speed-up over no drafts, on a machine whose steps take a second, and more for further rows. Every
/// `pause_period` steps it pauses for 15 s, which the result leaves out.
double speed_up_with(int streams, double row_seconds, const std::function<Guess(int step)>& guess,
                     int pause_period = 0) {
  constexpr double kMtpSeconds = 0.08;
  std::mt19937 random(1);
  std::uniform_real_distribution<double> chance;
  SpeculationController controller;
  double seconds = 0;
  double tokens = 0;
  for (int index = 0; index < 4000; ++index) {
    std::vector<SpeculationController::Proposal> proposals(streams, {.most = 7});
    const engine::DraftRule rule = controller.choose(proposals, streams, 3 * streams + 4);
    SpeculationController::StepCost step{.sequences = streams};
    for (const SpeculationController::Proposal& proposal : proposals) {
      engine::DraftChain chain;
      auto next = engine::DraftChain::Next::kExtend;
      while (chain.size < proposal.count && next == engine::DraftChain::Next::kExtend) {
        const auto [confidence, acceptance] = guess(index);
        if (chain.right == chain.size && chance(random) < acceptance) ++chain.right;
        next = chain.add(confidence, rule);
      }
      controller.observe(chain);
      const int verified = chain.size - (next == engine::DraftChain::Next::kDropLast ? 1 : 0);
      step.mtp_drafts += chain.size;
      step.drafts += verified;
      step.accepted += std::min(chain.right, verified);
    }
    step.rows = streams + step.drafts;
    step.mtp_seconds = kMtpSeconds * step.mtp_drafts;
    step.seconds = (1 + (step.rows - 1) * row_seconds) * (0.95 + 0.1 * chance(random));
    seconds += step.seconds + step.mtp_seconds;
    if (pause_period > 0 && index % pause_period == pause_period - 1) step.seconds += 15;
    controller.observe(step);
    tokens += streams + step.accepted;
  }
  return tokens / seconds / (streams / (1 + (streams - 1) * row_seconds));
}

/// The same, for a block whose confidence says nothing.
double speed_up(int streams, double row_seconds, const std::function<double(int step)>& acceptance) {
  return speed_up_with(streams, row_seconds, [&](int step) { return Guess{3, acceptance(step)}; });
}

TEST(SpeculationController, GainsFromKnowingWhichDraftsAreSure) {
  std::mt19937 random(2);
  const double informed =
      speed_up_with(1, 0.25, [&](int) { return random() % 3 == 0 ? Guess{0, 0.2} : Guess{5, 0.95}; });
  EXPECT_GT(informed, 1.1 * speed_up(1, 0.25, [](int) { return 0.7; }));
}

TEST(SpeculationController, PausesOfTheMachineNeitherStopGoodDraftsNorHideBadOnes) {
  const auto good = [](int) { return Guess{3, 0.8}; };
  EXPECT_GT(speed_up_with(1, 0.2, good, 50), 0.97 * speed_up_with(1, 0.2, good));
  EXPECT_GT(speed_up_with(1, 0.5, [](int) { return Guess{3, 0.2}; }, 50), 0.97);
}

TEST(DraftRule, ADraftThatIsNotTheLikeliestHasTheLeastConfidence) {
  const std::vector<ops::TokenLogit> top{{9, 4}, {6, 2}};
  EXPECT_EQ(engine::DraftRule::confidence_of(top, 4), 3);
  EXPECT_EQ(engine::DraftRule::confidence_of(top, 2), 0);
}

TEST(DraftHead, IsAsSmallAsTheRecentTokensAllow) {
  constexpr int kVocabulary = 248'320;
  std::vector<Token> tokens(500, 1000);
  tokens[490] = kVocabulary - 1;
  EXPECT_EQ(engine::draft_head_halvings(tokens, kVocabulary), 2);
  tokens.resize(510, 100'000);
  EXPECT_EQ(engine::draft_head_halvings(tokens, kVocabulary), 1);
  tokens.resize(520, 200'000);
  EXPECT_EQ(engine::draft_head_halvings(tokens, kVocabulary), 0);
  tokens.resize(700, 1000);
  EXPECT_EQ(engine::draft_head_halvings(tokens, kVocabulary), 2);
  EXPECT_EQ(engine::draft_head_halvings({}, kVocabulary), 0);
}

TEST(SpeculationController, DraftsNeverCostMoreThanThreePercent) {
  for (const int streams : {1, 2, 8}) {
    for (const double row_seconds : {0.05, 0.2, 0.5, 0.8, 1.0}) {
      for (const double acceptance : {0.0, 0.1, 0.3, 0.5, 0.7, 0.9})
        EXPECT_GT(speed_up(streams, row_seconds, [&](int) { return acceptance; }), 0.97)
            << streams << " " << row_seconds << " " << acceptance;
      EXPECT_GT(speed_up(streams, row_seconds, [](int step) { return step / 20 % 2 * 0.9; }), 0.97)
          << streams << " " << row_seconds;
    }
  }
}

TEST(SpeculationController, ComesCloseToTheBestFixedWindowAndRecovers) {
  // With these costs and this acceptance, three drafts are best: 2.95 tokens in 1.69 s.
  EXPECT_GT(speed_up(1, 0.15, [](int) { return 0.8; }), 0.95 * 2.95 / 1.69);
  EXPECT_GT(speed_up(1, 0.15, [](int step) { return step < 2000 ? 0 : 0.8; }), 1.35);
}

class Drafts : public testing::Test {
 protected:
  Reply ask(const Request& request, int spec, const std::filesystem::path& mtp = demo_mtp()) {
    return Engine(model, {.device = "cpu", .threads = 1, .context = 512, .spec = spec, .mtp = mtp})
        .generate(request);
  }

  /// Returns how many drafts were accepted.
  int expect_one_reply_for_every_window(const Request& request,
                                        const std::filesystem::path& mtp = demo_mtp()) {
    const Reply plain = ask(request, 1);
    EXPECT_EQ(plain.drafts, 0);
    int accepted = 0;
    for (const int spec : {0, 2, 5, 8}) {
      const Reply reply = ask(request, spec, mtp);
      EXPECT_EQ(std::tie(reply.tokens, reply.answer, reply.finish),
                std::tie(plain.tokens, plain.answer, plain.finish))
          << spec;
      accepted += reply.accepted_drafts;
    }
    return accepted;
  }

  Model model{demo_model()};
  Request story{.prompt = model.prompt({{{"user", "Tell me a story."}}, Thinking::kOff}),
                .sampling = {.seed = 1},
                .max_tokens = 24};
};

TEST_F(Drafts, AreAcceptedAtTheModelsOwnTemperatureAndChangeNoToken) {
  EXPECT_GT(expect_one_reply_for_every_window(story), 10);
}

TEST_F(Drafts, WorkWithPenaltiesStopsAndGrammars) {
  const std::string answer = ask(story, 1).answer;
  Request stopped = story;
  stopped.stop_strings = {answer.substr(answer.size() / 2, 5)};
  expect_one_reply_for_every_window(stopped);
  story.sampling = {
      .temperature = 2, .presence_penalty = 2, .frequency_penalty = 1, .repetition_penalty = 1.5F, .seed = 2};
  expect_one_reply_for_every_window(story);
  story.answer_schema = R"({"type": "array", "items": {"const": "again and again"}, "minItems": 4})";
  expect_one_reply_for_every_window(story);
  story.sampling = {.seed = 2};
  story.max_tokens = 60;
  EXPECT_GT(expect_one_reply_for_every_window(story, ""), 0);
}

TEST_F(Drafts, ComeFromTheChatWhereThereIsNoMtpBlock) {
  story.sampling.logit_bias = {{300, 100}};
  EXPECT_GT(expect_one_reply_for_every_window(story, ""), 10);
}

TEST_F(Drafts, AHalvedHeadGivesTheLogitsOfTheFirstTokens) {
  const gguf::ModelFile file = gguf::ModelFile::open(demo_model());
  engine::Device device = engine::open_device({engine::DeviceChoice::Kind::kCpu}, 1);
  const engine::Loaded loaded = engine::load_model(
      file, model::read_config(file), {.context = 64, .mtp = demo_mtp()}, {&device, 1}, [](const Event&) {});
  engine::ModelRunner& runner = *loaded.runner;
  runner.step(0, 5);
  const Token next = 7;
  const engine::SequenceInput input{0, {&next, 1}};
  runner.draft({&input, 1});
  const std::span<const float> whole = runner.download_logits(0, 1);
  const std::vector<float> first(whole.begin(),
                                 whole.begin() + model::draft_vocabulary(runner.config().vocabulary, 2));
  ASSERT_LT(first.size(), whole.size());
  runner.draft({&input, 1}, 2);
  EXPECT_EQ(runner.top_logits(0)[0].logit, std::ranges::max(first));
  for (const auto [logit, token] : runner.top_logits(0)) EXPECT_EQ(logit, first.at(token));
}

TEST_F(Drafts, StopAtTheEndOfTheContext) {
  story.max_tokens.reset();
  const int context = static_cast<int>(story.prompt.tokens.size()) + 5;
  const Reply reply =
      Engine(model, {.device = "cpu", .context = context, .spec = 8, .mtp = demo_mtp()}).generate(story);
  EXPECT_EQ(reply.finish, Reply::Finish::kContextFull);
  EXPECT_EQ(reply.tokens.size(), 6);
}

class MtpFiles : public Drafts {
 protected:
  /// The drafts that were accepted, and the notes.
  std::pair<int, std::string> run(const std::filesystem::path& path) {
    std::string notes;
    const Reply reply = Engine(Model(path), {.device = "cpu", .context = 128, .spec = 3})
                            .generate(story, [&](const Event& event) {
                              if (event.kind == Event::Kind::kNote) notes += event.text;
                              return true;
                            });
    return {reply.accepted_drafts, notes};
  }

  std::filesystem::path place(const std::filesystem::path& source, const std::string& name) {
    std::filesystem::create_directories((folder.path() / name).parent_path());
    return folder.write(name, read_file(source));
  }

  TemporaryFolder folder;
  gguf::ModelFile mtp = gguf::ModelFile::open(demo_mtp());
  int with_block = ask(story, 3).accepted_drafts;
};

TEST_F(MtpFiles, AreFoundNearTheModel) {
  const std::filesystem::path path = place(demo_model(), "a/Q4/Tiny-Q4.gguf");
  EXPECT_THAT(run(path), testing::Pair(testing::Lt(with_block), ""));
  for (const char* name : {"a/Q4/mtp-Tiny-Q4.gguf", "a/Q4/MTP/mtp.gguf", "a/MTP/MTP-tiny.GGUF"}) {
    const std::filesystem::path placed = place(demo_mtp(), name);
    EXPECT_THAT(run(path), testing::Pair(with_block, "")) << name;
    std::filesystem::remove(placed);
  }
}

TEST_F(MtpFiles, OneInsideTheModelIsUsed) {
  GgufWriter writer(gguf::ModelFile::open(demo_model()));
  GgufWriter block(mtp);
  for (const gguf::Tensor& tensor : mtp.tensors()) {
    const GgufWriter::Tensor& copy = block.tensor(tensor.name);
    writer.add_tensor(copy.name, copy.type, copy.dims, copy.data);
  }
  writer.set("qwen4exp.block_count", 5).set("qwen4exp.nextn_predict_layers", 1);
  writer.set("qwen4exp.attention.compress_ratios", std::vector{0, 0, 0, 4, 4});
  writer.save(folder.path() / "whole.gguf");
  EXPECT_THAT(run(folder.path() / "whole.gguf"), testing::Pair(with_block, ""));
}

TEST_F(MtpFiles, OneThatDoesNotSuitSaysWhatIsMissing) {
  const std::filesystem::path path = place(demo_model(), "a/tiny.gguf");
  const std::filesystem::path broken = folder.path() / "a/mtp-tiny.gguf";
  GgufWriter(mtp).drop_tensor("blk.4.nextn.eh_proj.weight").save(broken);
  EXPECT_THAT(run(path).second, testing::HasSubstr("blk.4.nextn.eh_proj.weight"));
  EXPECT_THAT([&] { ask(story, 0, broken); }, refuses_with("blk.4.nextn.eh_proj.weight"));
  EXPECT_THAT([&] { ask(story, 0, demo_model()); }, refuses_with("holds no draft", "--mtp"));
  EXPECT_THAT([&] { ask(story, 0, fixture("micro-qwen35.gguf")); }, refuses_with("architecture", "--mtp"));
  EXPECT_THAT([&] { ask(story, 0, folder.path() / "absent.gguf"); }, refuses_with("absent.gguf"));
}

}  // namespace
}  // namespace varve::test
