#include <gmock/gmock.h>

#include "cli/process.h"

namespace varve::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::StartsWith;

Outcome serve(const std::string& input, Words flags = {}) {
  flags.insert(flags.begin(), {"serve", "--stdio", "--device", "cpu", "--context", "512"});
  return run_varve(flags, input);
}

/// Returns the ids of a chat that the demo model answers.
std::string greeting() {
  const std::string ids =
      run_varve({"tokenize"}, "<|im_start|>user\nHello!<|im_end|>\n<|im_start|>assistant\n").out;
  return ids.substr(1, ids.find(']') - 1);
}

TEST(Stdio, ReportsChunksTokensAndTheEnd) {
  const Outcome outcome = serve("GEN 2 5,6,7,8,9\nQUIT\nGEN 2 5\n", {"--prefill", "2"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(lines_of(outcome.out),
              ElementsAre("READY 512 stop", MatchesRegex("PP 2 5 [0-9.]+ [0-9.]+"), StartsWith("PP 4 5 "),
                          StartsWith("PP 5 5 "), MatchesRegex("T [0-9]+"), MatchesRegex("T [0-9]+"),
                          MatchesRegex("DONE 2 5 [0-9.]+ [0-9.]+ length 0 0 0")));
}

TEST(Stdio, ReusesAPromptUnlessTheCacheIsOff) {
  const std::string twice = "GEN 200 " + greeting() + "\r\ngen  200  " + greeting() + "\r\n";
  EXPECT_THAT(lines_of(serve(twice).out, "DONE"),
              ElementsAre(testing::EndsWith(" stop 0 0 0"), MatchesRegex(".* stop 0 0 [1-9][0-9]*")));
  EXPECT_THAT(lines_of(serve(twice, {"--prompt-cache", "0"}).out, "DONE"),
              AllOf(testing::SizeIs(2), testing::Each(testing::EndsWith(" stop 0 0 0"))));
}

TEST(Stdio, IsGreedyWithoutKeysAndRepeatsASeed) {
  const auto tokens = [](const std::string& keys) {
    return lines_of(serve("GEN 8 " + keys + " 5,6,7").out, "T ");
  };
  EXPECT_EQ(tokens(""), tokens("temperature=5 top_k=1"));
  EXPECT_EQ(tokens("temperature=5 seed=1"), tokens("seed=1 temperature=5"));
  EXPECT_NE(tokens("temperature=5 seed=1"), tokens("temperature=5 seed=2"));
}

TEST(Stdio, StopCancelsOnlyTheRequestBeforeIt) {
  const std::string endless = "GEN 500 temperature=100 seed=1 5,6\n";
  EXPECT_THAT(lines_of(serve("STOP\nGEN 1 5\n" + endless + "STOP\nGEN 1 5\n").out, "DONE"),
              ElementsAre(HasSubstr(" length "), HasSubstr(" cancel "), HasSubstr(" length ")));
}

TEST(Stdio, ABadLineGetsOneErrorAndTheEngineStaysUp) {
  std::string too_long = "GEN 1 5";
  for (int i = 0; i < 512; ++i) too_long += ",5";
  for (const std::string& line :
       Words{"HELLO", "GEN", "GEN 1", "GEN 0 5", "GEN x 5", "GEN 1 5,,6", "GEN 1 5 6", "GEN 1 -1",
             "GEN 1 99999", "GEN 1 99999999999", "GEN 1 colour=red 5", "GEN 1 top_p=2 5", "GEN 1 seed= 5",
             "GEN 1 temperature=nan 5", "\x1b\xff", too_long}) {
    EXPECT_THAT(lines_of(serve(line + "\n\nGEN 1 5\n").out),
                ElementsAre(StartsWith("READY"), MatchesRegex("ERR .+; .+"), StartsWith("PP"),
                            StartsWith("T "), StartsWith("DONE 1 1 ")))
        << line;
  }
}

TEST(Stdio, TakesStratasFlags) {
  const Outcome outcome =
      serve("GEN 1 5,6", {"--prefill", "4096", "--spec", "4", "--kv", "K8V4", "--prompt-cache", "0",
                          "--hc-q8", "--expert-cache", "auto", "--expert-cache-per-layer"});
  EXPECT_THAT(lines_of(outcome.out, "DONE"), testing::SizeIs(1));
  EXPECT_THAT(lines_of(outcome.err, "note:"), ElementsAre());
  EXPECT_THAT(serve("", {"--kv", "q3"}), testing::FieldsAre(1, "", HasSubstr("f16, q8, int8, k8v4 and q4")));
}

}  // namespace
}  // namespace varve::test
