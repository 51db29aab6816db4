#include "engine/executor/executor.h"

#include <algorithm>
#include <utility>

namespace varve::engine {
namespace {

SequenceInput input_of(const BatchEntry& entry) {
  return {entry.sequence, entry.input.tokens(), entry.drafts};
}

}  // namespace

StepResult Executor::decode(std::vector<BatchEntry> batch, std::chrono::duration<double> mask_patience,
                            const DraftRule& rule) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  StepResult step{.entries = std::vector<EntryResult>(batch.size())};
  add_mtp_drafts(batch, rule, step.entries);
  const Clock::time_point drafted = Clock::now();

  inputs_.clear();
  std::vector<int> first_rows{0};
  for (const BatchEntry& entry : batch) {
    inputs_.push_back(input_of(entry));
    first_rows.push_back(first_rows.back() + entry.input.size());
  }
  runner_.decode(inputs_, sequel_of_step(batch, step.entries));

  const auto deadline = Clock::now() + std::chrono::ceil<Clock::duration>(mask_patience);
  runner_.pipeline().first().threads().try_each(std::ssize(batch), [&](std::int64_t index) {
    sample(batch[index], first_rows[index], deadline, step.entries[index]);
  });
  for (std::size_t index = 0; index < batch.size(); ++index) {
    EntryResult& result = step.entries[index];
    runner_.commit(inputs_[index], result.accepted());
    const bool dropped_was_right =
        result.sampled.size() > result.drafts && result.sampled.tokens().back() == result.dropped;
    result.chain.right = std::min(result.accepted() + (dropped_was_right ? 1 : 0), result.chain.size);
  }

  step.mtp_seconds = std::chrono::duration<double>(drafted - start).count();
  step.seconds = std::chrono::duration<double>(Clock::now() - drafted).count();
  return step;
}

/// Each run of the MTP block adds one draft to every entry that still wants one.
void Executor::add_mtp_drafts(std::span<BatchEntry> batch, const DraftRule& rule,
                              std::span<EntryResult> results) {
  int halvings = model::kMostHeadHalvings;
  for (const BatchEntry& entry : batch) {
    if (entry.mtp_drafts > 0)
      halvings = std::min(halvings,
                          draft_head_halvings(runner_.tokens(entry.sequence), runner_.config().vocabulary));
  }
  while (true) {
    inputs_.clear();
    for (const BatchEntry& entry : batch) {
      if (entry.mtp_drafts > 0) inputs_.push_back(input_of(entry));
    }
    if (inputs_.empty()) return;
    runner_.draft(inputs_, halvings, sequel_of_draft(batch));
    int row = 0;
    for (std::size_t index = 0; index < batch.size(); ++index) {
      if (batch[index].mtp_drafts > 0)
        add_draft(batch[index], runner_.top_logits(row++), rule, results[index]);
    }
  }
}

/// The next step is likely to get its drafts where this one did. Prompt lookup is the host's own work.
Sequel Executor::sequel_of_step(std::span<const BatchEntry> batch, std::span<const EntryResult> results) {
  if (runner_.lookahead() == nullptr) return {};
  const bool has_mtp_drafts = results[0].chain.size > 0;
  draw_rules_.clear();
  for (std::size_t index = 0; index < batch.size(); ++index) {
    const BatchEntry& entry = batch[index];
    const bool is_alike = has_mtp_drafts ? results[index].chain.size > 0 : entry.drafts == 0;
    const bool has_prompt_rows = entry.input.size() > entry.drafts + 1 || entry.sampler == nullptr;
    if (!is_alike || has_prompt_rows) return {};
    for (int drafts = 0; drafts <= entry.drafts; ++drafts) add_draw_rule(entry, drafts);
  }
  return {has_mtp_drafts ? model::Network::Work::kMtpLogits : model::Network::Work::kModel, draw_rules_};
}

Sequel Executor::sequel_of_draft(std::span<const BatchEntry> batch) {
  if (runner_.lookahead() == nullptr) return {};
  draw_rules_.clear();
  for (const BatchEntry& entry : batch) {
    if (entry.mtp_drafts == 1) return {};
    if (entry.mtp_drafts > 0) add_draw_rule(entry, entry.drafts);
  }
  return {model::Network::Work::kMtpLogits, draw_rules_};
}

/// The rule is for the token that follows the entry's first `drafts` drafts.
void Executor::add_draw_rule(const BatchEntry& entry, int drafts) {
  const std::span<const Token> all = entry.input.tokens().last(entry.drafts);
  ops::DrawRule& rule = draw_rules_.emplace_back(
      entry.sampler->draw_rule(runner_.length(entry.sequence) + entry.input.size() - entry.drafts + drafts,
                               runner_.lookahead()->counts(entry.sequence)));
  rule.sequence = entry.sequence;
  rule.draft_count = drafts;
  std::ranges::copy(all.first(drafts), rule.drafts);
  if (drafts < entry.drafts) rule.next_draft = all[drafts];
}

void Executor::add_draft(BatchEntry& entry, std::span<const ops::TokenLogit> top, const DraftRule& rule,
                         EntryResult& result) const {
  const int position = runner_.length(entry.sequence) + entry.input.size();
  const Token draft = entry.sampler->draft(top, position, entry.input.tokens().last(entry.drafts));
  const DraftChain::Next next = result.chain.add(DraftRule::confidence_of(top, draft), rule);
  entry.mtp_drafts = next == DraftChain::Next::kExtend ? entry.mtp_drafts - 1 : 0;
  if (next == DraftChain::Next::kDropLast) {
    result.dropped = draft;
    return;
  }
  entry.input.push_back(draft);
  ++entry.drafts;
}

/// Samples from the last row that is no draft on, for as long as each token equals the next row's draft.
void Executor::sample(const BatchEntry& entry, int first_row, TokenSampler::Deadline deadline,
                      EntryResult& result) try {
  if (entry.sampler == nullptr) return;
  result.drafts = entry.drafts;
  const std::span<const Token> input = entry.input.tokens();
  const int begin = runner_.length(entry.sequence) - entry.input.size();
  for (int index = entry.input.size() - entry.drafts - 1;; ++index) {
    const auto download = [&] { return download_row(first_row + index); };
    if (!entry.sampler->wait_until_ready(deadline)) {
      if (result.sampled.size() > 0) return;
      const std::span<const float> logits = download();
      result.deferred_logits.assign(logits.begin(), logits.end());
      return;
    }
    const Token token =
        entry.sampler->sample({runner_.top_logits(first_row + index), download}, begin + index + 1);
    result.sampled.push_back(token);
    if (entry.sampler->ends_run() || index + 1 == entry.input.size() || input[index + 1] != token) return;
  }
} catch (...) {
  result.error = std::current_exception();
}

std::span<float> Executor::download_row(int row) {
  const std::scoped_lock lock(downloading_);
  return runner_.download_logits(row, 1);
}

}  // namespace varve::engine
