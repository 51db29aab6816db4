#include "engine/output/reply_generator.h"

#include <algorithm>
#include <format>
#include <utility>

#include "text/tools/call_syntax.h"

namespace varve::engine {
namespace {

/// A checkpoint that saves less prefill than this does not pay for its copy.
constexpr int kLeastWorthSaving = 32;

}  // namespace

ReplyGenerator::ReplyGenerator(const Vocab& vocab, const Request& request, const SamplingRules& rules,
                               int context)
    : tokenizer_(vocab.tokenizer),
      request_(&request),
      sampler_(rules, vocab.size, vocab.padding, request.prompt.tokens),
      grammar_(text::reply_grammar(request)),
      output_(*tokenizer_, request, grammar_.has_value()),
      stop_tokens_(*tokenizer_, vocab.size, request),
      closing_(tokenizer_->encode(std::format("\n{}\n\n", text::kThinkClose))),
      thinking_limit_(request, context, static_cast<int>(closing_.size())) {
  if (grammar_) mask_ = vocab.masks->start(*grammar_);
  if (request.prompt.in_reasoning && !request.raw) thought_.emplace();
  if (request.top_logprobs) logprobs_.emplace(*request.top_logprobs, vocab.padding);
}

void ReplyGenerator::prepare(std::function<void()> on_mask_ready) {
  if (mask_) mask_->prepare(std::move(on_mask_ready));
}

Token ReplyGenerator::sample(const LogitRow& logits, int position) try {
  std::span<float> row;
  const auto download_once = [&] { return row.empty() ? row = logits.download() : row; };
  if (logprobs_) logprobs_->measure(download_once());
  const Token token = choose({logits.top, download_once}, position);
  wants_checkpoint_ = opens_call(token) && !std::exchange(has_called_, true) && count_ >= kLeastWorthSaving;
  if (output_.push(token, stop_tokens_.contains(token),
                   logprobs_ ? logprobs_->report(token) : std::span<const Logprob>()))
    ended_ = Reply::Finish::kStop;
  if (++count_ == request_->max_tokens && !ended_) ended_ = Reply::Finish::kMaxTokens;
  if (!ended_) advance_mask(token);
  return token;
} catch (const Error& error) {
  // The mask's work stops at a cancellation, which is no failure.
  if (error.kind() != Error::Kind::kCancelled) throw;
  ended_ = Reply::Finish::kCancelled;
  return tokenizer_->stop_tokens().front();
}

/// The grammar takes the first closing tag for the end of the reasoning, while the parser knows a quoted one.
/// So the mask stays in its first state until the parser has found the end.
void ReplyGenerator::advance_mask(Token token) {
  if (!mask_) return;
  if (!thought_) return mask_->advance(token);
  *thought_ += tokenizer_->bytes(token);
  if (output_.in_reasoning()) return;
  mask_->advance(thought_->substr(std::min(thought_->rfind(text::kThinkClose), thought_->size())));
  thought_.reset();
}

Token ReplyGenerator::draft(std::span<const ops::TokenLogit> top, int position,
                            std::span<const Token> drafts) {
  update_penalties();
  return sampler_.draft(top, position, drafts);
}

ops::DrawRule ReplyGenerator::draw_rule(int position, std::span<std::uint8_t> counts) {
  update_penalties();
  return sampler_.draw_rule(position, counts);
}

bool ReplyGenerator::opens_call(Token token) const {
  return std::cmp_less(token, tokenizer_->size()) && tokenizer_->bytes(token) == text::kCallOpen;
}

/// Whether the model may have to repeat a path, a name or a line of code exactly.
bool ReplyGenerator::copies_text() const {
  const bool in_format = text::has_answer_format(*request_) && !output_.in_reasoning();
  return request_->raw || in_format || output_.in_call();
}

void ReplyGenerator::update_penalties() {
  const Sampling& sampling = request_->sampling;
  const bool is_default = !sampling.presence_penalty || sampling.presence_is_default;
  sampler_.lift_presence_penalty(is_default && copies_text());
}

Token ReplyGenerator::choose(const LogitRow& logits, int position) {
  if (forced_.empty() && output_.in_reasoning())
    close_thinking(thinking_limit_.cut(count_, output_.reasoning_tokens()));
  if (forced_.empty()) {
    update_penalties();
    const text::TokenSet allowed = mask_ ? mask_->allowed(output_.in_reasoning()) : text::TokenSet{};
    const Token token = sampler_.pick(logits, position, stop_tokens_.hold_back(allowed, count_));
    if (!stop_tokens_.contains(token) || !output_.only_reasoned()) {
      sampler_.count(token);
      if (output_.in_reasoning()) thinking_limit_.push(token);
      return token;
    }
    close_thinking(Reply::ThinkingCut::kEndOfTurn);
  }
  return std::exchange(forced_, forced_.subspan(1)).front();
}

void ReplyGenerator::close_thinking(Reply::ThinkingCut cause) {
  if (cause == Reply::ThinkingCut::kNone) return;
  thinking_cut_ = cause;
  forced_ = closing_;
}

ReplyEnding ReplyGenerator::finish(Reply::Finish otherwise) {
  ReplyEnding ending = output_.finish(ended_.value_or(otherwise));
  ending.thinking_cut = thinking_cut_;
  return ending;
}

}  // namespace varve::engine
