#include "hub/headers.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

namespace varve::hub {
namespace {

TEST(Headers, FindTheNextPageAmongOtherLinks) {
  EXPECT_EQ(next_page(R"(<https://hub/tree?cursor=A,b;c>; rel="next")"), "https://hub/tree?cursor=A,b;c");
  EXPECT_EQ(next_page(R"(</1>; rel="prev", </3>;REL=Next, </9>; rel="last")"), "/3");
  EXPECT_EQ(next_page(R"(</1>; rel="prev")"), std::nullopt);
  EXPECT_EQ(next_page(R"(</1; rel="next")"), std::nullopt);
}

TEST(Headers, GiveTheFirstByteOfARange) {
  EXPECT_EQ(first_byte("bytes 54817524000-54817524223/54817524224"), 54817524000);
  EXPECT_EQ(first_byte("bytes */100"), std::nullopt);
}

TEST(Headers, AskForAWaitOnlyOnceNoRequestRemains) {
  EXPECT_EQ(requested_wait(R"("resolvers";r=0;t=55)", "3"), 55);
  EXPECT_EQ(requested_wait(R"("resolvers"; r=12; t=55)", "3"), 3);
  EXPECT_EQ(requested_wait(R"("api";r=12;t=55)", ""), std::nullopt);
  for (const char* odd : {"Wed, 21 Oct 2026 07:28:00 GMT", "-1", "99999999999999999999"}) {
    EXPECT_EQ(requested_wait("", odd), std::nullopt) << odd;
  }
}

TEST(Headers, YieldOnlyWhatTheirTextHolds) {
  const std::vector<std::string> pieces{
      "<", ">", ";", "rel=next", ";r=0", ";t=", "bytes", "-", "7", " ", "\"", "\xff"};
  EXPECT_TRUE(rc::check([&] {
    std::string text;
    for (int count = *rc::gen::inRange(0, 40); count > 0; --count) text += *rc::gen::elementOf(pieces);
    if (const auto page = next_page(text)) RC_ASSERT(text.find("<" + *page + ">") != std::string::npos);
    RC_ASSERT(first_byte(text).value_or(0) >= 0);
    RC_ASSERT(requested_wait(text, text).value_or(0) >= 0);
  }));
}

}  // namespace
}  // namespace varve::hub
