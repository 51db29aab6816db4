#include "text/jinja/template.h"

#include <nlohmann/json.hpp>

#include "support/fixtures.h"
#include "text/helpers.h"
#include "text/jinja/limits.h"

namespace varve::text::jinja {
namespace {

using Json = nlohmann::ordered_json;

Rendering render(std::string_view source, const Json& variables = Json::object()) {
  std::vector<Variable> list;
  for (const auto& [name, value] : variables.get_ref<const Json::object_t&>()) {
    list.push_back({.name = name, .value = &value});
  }
  return Template(source, "the template").render(list);
}

void expect_failure(const std::string& source, const std::string& message) {
  EXPECT_THAT([&] { return render(source).text; }, fails_with(message)) << source.substr(0, 200);
}

/// The output, with the template's own text in brackets.
std::string marked(std::string_view source) {
  auto [text, spans] = render(source, {{"user", " a,b "}});
  for (auto span = spans.rbegin(); span != spans.rend(); ++span)
    text.insert(span->end, "]").insert(span->begin, "[");
  return text;
}

TEST(Jinja, RendersAsJinja2Does) {
  const Json file = Json::parse(test::read_file(test::fixture("template.cases.json")));
  ASSERT_FALSE(file.at("cases").empty());
  for (const Json& item : file.at("cases")) {
    const auto source = item.at("template").get<std::string>();
    try {
      EXPECT_EQ(Json(render(source, file.at("variables")).text).dump(), item.at("text").dump()) << source;
    } catch (const Error& error) {
      EXPECT_TRUE(item.at("text").is_null()) << source << "\n" << error.what();
    }
  }
}

TEST(Jinja, IgnoresAByteOrderMarkAndGenerationTags) {
  EXPECT_EQ(render("\uFEFF{% generation %}a{% endgeneration %}").text, "a");
}

TEST(Jinja, KnowsWhichBytesItWrote) {
  EXPECT_EQ(marked("<{{ user }}{{ '>' }}!"), "[<] a,b [>!]");
  EXPECT_EQ(marked("{{ (' <' + user ~ '> ') | trim }}"), "[<] a,b [>]");
  EXPECT_EQ(marked("{{ user.split(',') | join('|') }}{{ user | replace('a', 'x') }}"), " a[|]b  [x],b ");
  EXPECT_EQ(marked("{{ ('<<' ~ user)[1:4] }}{{ '(%s)' % user }}{{ '{}.'.format(user) }}"),
            "[<] a[(] a,b [)] a,b [.]");
  EXPECT_EQ(marked("{% macro m(x) %}<{{ x }}{% endmacro %}{% set s = m(user) %}{{ s ~ s }}"),
            "[<] a,b [<] a,b ");
  EXPECT_EQ(marked("{{ 'a' | tojson }}{{ 'a' | upper }}"), "\"a\"A");
}

TEST(Jinja, NamesWhatItLacksAndTheLine) {
  expect_failure("\r\n\r\n{% include 'a' %}", "line 3: the tag 'include' is not supported");
  expect_failure("{# a\n#}{{ 1\n  | wordwrap }}", "line 3: the filter 'wordwrap' is not supported");
  expect_failure("{% macro m() %}\n{{ 1 is escaped }}{% endmacro %}\n{{ m() }}",
                 "line 2: the test 'escaped'");
  expect_failure("\n{{ 'a'.zfill(3) }}", "line 2: the method 'zfill' of a string is not supported");
  expect_failure("{{ cycler(1) }}", "'cycler' is undefined");
  expect_failure("{{ '{:3}'.format(1) }}", "format field ':3'");
  expect_failure("{{ '1' | int(base=2) }}", "argument 'base'");
  expect_failure("{% for a in [] recursive %}{% endfor %}", "'recursive'");
  expect_failure("\n{{ 'a }}", "line 2: a string is never closed");
  expect_failure("{% if a %}\n{% endfor %}", "line 2: expected 'endif', but found 'endfor'");
  expect_failure("\n{{ a.b.c }}", "line 2: expected a value with the attribute 'b', but 'a' is undefined");
  expect_failure("{{ raise_exception('no\\x1b[2J') }}", "refuses this chat at line 1: no\\x1");
}

TEST(Jinja, RefusesAnOversizedOrDeepSource) {
  expect_failure(std::string(kMaxSourceBytes + 1, 'a'), "past the limit");
  expect_failure("\xFF", "not UTF-8");
  for (const std::string_view opening : {"(", "[", "{1:", "not ", "-", "f(", "a[", "1 if 1 else "}) {
    expect_failure("{{ " + repeated(opening, 20'000) + " }}" + repeated("}", 20'000) + " }}",
                   "past the limit");
  }
  for (const std::string_view link : {" + 1", ".a", " | abs", "()", " or 1", " if 1"}) {
    expect_failure("{{ 1" + repeated(link, 20'000) + " }}", "past the limit");
  }
  expect_failure(repeated("{% if 1 %}", 20'000), "past the limit");
  expect_failure("{% set " + repeated("(", 20'000) + "%}", "past the limit");
}

TEST(Jinja, RefusesDeepInput) {
  Json deep = 1;
  for (int level = 0; level < kMaxInputDepth; ++level) deep = Json::array({std::move(deep)});
  EXPECT_THAT([&] { return render("", {{"schema", deep}}).text; }, fails_with("schema nests deeper"));
}

TEST(Jinja, EndsARunaway) {
  const auto looping = [](const std::string& body, int times) {
    return "{% set ns = namespace(a='a') %}{% for i in range(" + std::to_string(times) + ") %}" + body +
           "{% endfor %}";
  };
  expect_failure("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recurses past the limit");
  expect_failure("{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(60) }}", "limit of work");
  expect_failure(looping("{% for j in range(100000) %}{% endfor %}", 100'000), "limit of work");
  expect_failure(looping("{% set ns.a = ns.a ~ ns.a %}", 100), "limit of work");
  expect_failure(looping("{% set ns.a = [ns.a] %}", 1000), "nests past the limit");
  expect_failure(looping("{% set ns.a = [ns.a, ns.a] %}", 100) + "{{ ns.a == ns.a }}", "limit of work");
  expect_failure(looping("{% set ns.a = [ns.a, ns.a] %}", 100) + "{{ ns.a | tojson }}", "limit of work");
  expect_failure("{{ 'a' * 10 ** 18 }}", "limit of work");
  expect_failure("{{ [1] * 10 ** 18 }}", "limit of work");
  expect_failure("{{ 9 ** 10 ** 18 }}", "64 bits");
  expect_failure("{{ (-9223372036854775807 - 1) // -1 }}", "64 bits");
}

TEST(Jinja, RefusesAMacroThatOutlivesItsScope) {
  expect_failure(
      "{% set ns = namespace() %}{% with %}{% macro m() %}{% endmacro %}{% set ns.m = m %}{% endwith %}"
      "{% with %}{{ ns.m() }}{% endwith %}",
      "after the end of the block");
}

// Copying the sum at every turn would pass the limit of work many times over.
TEST(Jinja, AccumulatesTextInLinearTime) {
  const Json variables{{"turns", Json(2000, std::string(2000, 'a'))}};
  const Rendering rendering = render(
      "{% set ns = namespace(out='') %}{% for turn in turns %}{% set ns.out = ns.out + '<' + turn %}{% "
      "endfor %}"
      "{{ ns.out }}",
      variables);
  EXPECT_EQ(rendering.text.size(), 2000 * 2001);
  EXPECT_EQ(rendering.own_spans.size(), 2000);
}

}  // namespace
}  // namespace varve::text::jinja
