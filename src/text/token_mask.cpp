#include "text/token_mask.h"

#include <xgrammar/compiler.h>
#include <xgrammar/matcher.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "text/side_thread.h"

namespace {

/// The first thing that xgrammar said it would leave out of a grammar, on this thread.
thread_local std::string omission;

}  // namespace

// xgrammar is built to report through these two.
namespace xgrammar {
// NOLINTBEGIN(readability-identifier-naming)

[[noreturn]] void LogFatalImpl(const std::string& /*file*/, int /*line*/, const std::string& message) {
  throw std::runtime_error(message);
}

void LogMessageImpl(const std::string& /*file*/, int /*line*/, int /*level*/, const std::string& message) {
  // It reads oneOf as anyOf unless it can prove the branches distinct, which in practice they are.
  if (omission.empty() && message.find("oneOf") == std::string::npos) omission = message;
}
// NOLINTEND(readability-identifier-naming)
}  // namespace xgrammar

namespace varve::text {
namespace {

constexpr std::size_t kRememberedGrammars = 16;
constexpr std::int64_t kRuleCacheBytes = std::int64_t{256} << 20U;

xgrammar::TokenizerInfo describe(const Tokenizer& tokenizer) {
  // A token without bytes is never allowed. Some files count tags such as <think> as control tokens too.
  std::vector<std::string> spellings(tokenizer.size());
  for (Token token = 0; std::cmp_less(token, spellings.size()); ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    if (tokenizer.type(token) != TokenType::kControl || !bytes.starts_with("<|")) spellings[token] = bytes;
  }
  const std::span<const Token> stops = tokenizer.stop_tokens();
  return {spellings, xgrammar::VocabType::RAW, std::nullopt, std::vector(stops.begin(), stops.end())};
}

/// The grammar, or why there is none.
std::variant<xgrammar::Grammar, std::string> read_tag(const std::string& tag) {
  omission.clear();
  try {
    auto result = xgrammar::Grammar::FromStructuralTag(tag);
    if (const auto* error = std::get_if<xgrammar::StructuralTagError>(&result)) {
      return std::visit([](const std::exception& cause) { return std::string(cause.what()); }, *error);
    }
    if (!omission.empty()) return omission;
    return std::get<xgrammar::Grammar>(std::move(result));
  } catch (const std::exception& error) {
    return error.what();
  }
}

[[noreturn]] void blame(const ReplyGrammar& grammar, const std::string& reason) {
  for (const ReplyGrammar::Part& part : grammar.parts) {
    const auto result = read_tag(part.tag);
    if (const auto* cause = std::get_if<std::string>(&result)) refuse_schema(part.field, *cause);
  }
  refuse_schema(grammar.parts.size() == 1 ? grammar.parts.front().field : "the request's schemas", reason);
}

}  // namespace

struct TokenMask::Impl {
  void fill() {
    auto words = static_cast<std::int64_t>(allowed.size());
    DLTensor tensor{.data = allowed.data(),
                    .device = {kDLCPU, 0},
                    .ndim = 1,
                    .dtype = xgrammar::GetBitmaskDLType(),
                    .shape = &words};
    matcher.FillNextTokenBitmask(&tensor);
  }

  xgrammar::GrammarMatcher matcher;
  std::vector<std::uint32_t> allowed;  ///< A bit for each token.
  std::future<void> filling;
  SideThread side;  ///< Last, since its destructor waits for work on the others.
};

TokenMask::TokenMask(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
TokenMask::~TokenMask() = default;
TokenMask::TokenMask(TokenMask&& other) noexcept = default;
TokenMask& TokenMask::operator=(TokenMask&& other) noexcept = default;

void TokenMask::prepare() {
  if (!impl_->filling.valid()) impl_->filling = impl_->side.start([impl = impl_.get()] { impl->fill(); });
}

TokenSet TokenMask::allowed(bool may_stop) {
  if (impl_->filling.valid()) {
    impl_->filling.get();
  } else {
    impl_->fill();
  }
  std::vector<std::uint32_t>& allowed = impl_->allowed;
  for (const Token stop : impl_->matcher.GetStopTokenIds()) {
    if (may_stop) allowed[stop / 32] |= 1U << (stop % 32U);
  }
  if (std::ranges::all_of(allowed, [](std::uint32_t word) { return word == 0; })) {
    throw Error("no text can meet the request's schema", "correct the schema");
  }
  return {allowed};
}

void TokenMask::advance(Token token) {
  if (impl_->filling.valid()) impl_->filling.get();
  impl_->filling = impl_->side.start([impl = impl_.get(), token] {
    // Only a think block that the model opened by itself can be closed against the grammar, which knows none.
    if (!impl->matcher.AcceptToken(token)) {
      throw Error("the reply left the grammar of its request", "turn thinking on, or drop its budget");
    }
    if (!impl->matcher.IsTerminated()) impl->fill();
  });
}

struct MaskCompiler::Impl {
  using Entry = std::pair<std::string, xgrammar::CompiledGrammar>;

  explicit Impl(Tokenizer given) : tokenizer(std::move(given)) {}

  std::optional<xgrammar::CompiledGrammar> recall(const std::string& tag) {
    const std::scoped_lock lock(mutex);
    const auto found = std::ranges::find(latest, tag, &Entry::first);
    if (found == latest.end()) return std::nullopt;
    latest.splice(latest.begin(), latest, found);
    return found->second;
  }

  xgrammar::CompiledGrammar compile(const ReplyGrammar& grammar) {
    const auto result = read_tag(grammar.tag);
    if (const auto* reason = std::get_if<std::string>(&result)) blame(grammar, *reason);
    // A state's tokens are worked out when a reply first reaches it: most tools of a request are never
    // called.
    std::call_once(started, [&] { compiler.emplace(describe(tokenizer), 1, true, kRuleCacheBytes, true); });
    try {
      xgrammar::CompiledGrammar compiled = compiler->CompileGrammar(std::get<xgrammar::Grammar>(result));
      const std::scoped_lock lock(mutex);
      latest.emplace_front(grammar.tag, compiled);
      if (latest.size() > kRememberedGrammars) latest.pop_back();
      return compiled;
    } catch (const std::exception& error) {
      blame(grammar, error.what());
    }
  }

  Tokenizer tokenizer;
  std::once_flag started;
  std::optional<xgrammar::GrammarCompiler> compiler;
  std::mutex mutex;  ///< Guards `latest`.
  std::list<Entry> latest;
};

MaskCompiler::MaskCompiler(const Tokenizer& tokenizer) : impl_(std::make_unique<Impl>(tokenizer)) {}
MaskCompiler::~MaskCompiler() = default;

TokenMask MaskCompiler::start(const ReplyGrammar& grammar) const {
  std::optional<xgrammar::CompiledGrammar> compiled = impl_->recall(grammar.tag);
  if (!compiled) compiled = impl_->compile(grammar);
  const int words = xgrammar::GetBitmaskSize(static_cast<int>(impl_->tokenizer.size()));
  return TokenMask(std::make_unique<TokenMask::Impl>(xgrammar::GrammarMatcher(*compiled),
                                                     std::vector<std::uint32_t>(words)));
}

}  // namespace varve::text
