#include "engine/speculative/controller.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace varve::engine {

SpeculationController::Source SpeculationController::source_of(int match_length) {
  if (match_length < 6) return Source::kShortMatch;
  return match_length < 16 ? Source::kMatch : Source::kLongMatch;
}

double SpeculationController::acceptance(Source source) const {
  constexpr std::array kPriors{0.7, 0.3, 0.6, 0.9};
  return acceptance_[static_cast<int>(source)].mean(kPriors[static_cast<int>(source)], 2);
}

double SpeculationController::row_seconds() const {
  return std::clamp(row_seconds_.mean(single_seconds_ / 4, 0.5), single_seconds_ / 50, single_seconds_);
}

double SpeculationController::mtp_seconds() const { return mtp_seconds_.mean(single_seconds_ / 10, 0.5); }

DraftRule SpeculationController::rule_for(double tokens_per_second) const {
  constexpr std::array<double, DraftRule::kConfidences> kPriors{0.35, 0.45, 0.6, 0.75, 0.9, 0.97};
  DraftRule rule{
      .least_to_verify = tokens_per_second * row_seconds(),
      .least_to_extend = tokens_per_second * (row_seconds() + mtp_seconds()) / acceptance(Source::kMtp)};
  for (int index = 0; index < DraftRule::kConfidences; ++index)
    rule.acceptance[index] = by_confidence_[index].mean(kPriors[index], 2);
  return rule;
}

/// Adds the draft with the most tokens for its time, for as long as that raises the step's own rate.
DraftRule SpeculationController::choose(std::span<Proposal> proposals, int rows, int spare_rows) const {
  if (single_seconds_ == 0 || credit_seconds_ < 0 || proposals.empty()) return {};
  // Steps of one size say nothing about a row's cost, so a long run of them is broken by one without drafts.
  if (last_.drafts > 0 && row_seconds_.weight < 8) return {};
  const auto gain = [&](const Proposal& proposal) {
    return proposal.count < proposal.most ? std::pow(acceptance(proposal.source), proposal.count + 1) : 0;
  };
  const auto cost = [&](const Proposal& proposal) {
    return row_seconds() + (proposal.source == Source::kMtp ? mtp_seconds() : 0);
  };
  auto tokens = static_cast<double>(proposals.size());
  double seconds = seconds_for(rows);
  for (; spare_rows > 0; --spare_rows) {
    Proposal& best = *std::ranges::max_element(
        proposals, {}, [&](const Proposal& proposal) { return gain(proposal) / cost(proposal); });
    if (gain(best) / cost(best) <= tokens / seconds) break;
    tokens += gain(best);
    seconds += cost(best);
    ++best.count;
  }
  // Those counts suit drafts of the mean confidence. Surer ones may go on, as far as there are rows.
  for (int round = 1; round < ops::kMaxDecodeRun; ++round) {
    for (Proposal& proposal : proposals) {
      const bool may_grow =
          proposal.source == Source::kMtp && proposal.count > 0 && proposal.count < proposal.most;
      if (may_grow && spare_rows-- > 0) ++proposal.count;
    }
  }
  return rule_for(tokens / seconds);
}

void SpeculationController::observe(Source source, int drafts, int accepted) {
  Estimate& estimate = acceptance_[static_cast<int>(source)];
  estimate.sum += accepted;
  estimate.weight += std::min(accepted + 1, drafts);
}

void SpeculationController::observe(const DraftChain& chain) {
  observe(Source::kMtp, chain.size, chain.right);
  for (int index = 0; index < std::min(chain.right + 1, chain.size); ++index) {
    Estimate& estimate = by_confidence_[chain.confidences[index]];
    estimate.sum += index < chain.right ? 1 : 0;
    ++estimate.weight;
  }
}

/// A GPU captures a graph in the first step of each size, and now and then again. Like any pause of the
/// machine, that is not the drafts' doing. So a slow step counts only if the last one of its size was slow
/// too.
bool SpeculationController::is_hiccup(const StepCost& step) {
  last_pace_.resize(std::max<std::size_t>(last_pace_.size(), step.rows + 1));
  const bool is_slow = single_seconds_ > 0 && step.seconds > 2 * seconds_for(step.rows);
  const Pace last = std::exchange(last_pace_[step.rows], is_slow ? Pace::kSlow : Pace::kUsual);
  return last == Pace::kUnseen || (is_slow && last == Pace::kUsual);
}

void SpeculationController::observe(const StepCost& step) {
  const auto decay = [](Estimate& estimate, double kept) {
    estimate = {estimate.sum * kept, estimate.weight * kept};
  };
  for (Estimate& estimate : acceptance_) decay(estimate, 0.985);
  for (Estimate& estimate : by_confidence_) decay(estimate, 0.997);
  // Only drafts can correct a row's cost, so one that keeps them off is forgotten sooner.
  decay(row_seconds_, step.drafts > 0 ? 0.995 : 0.985);
  decay(mtp_seconds_, 0.98);

  if (is_hiccup(step)) return;
  if (single_seconds_ == 0) single_seconds_ = step.seconds / (1 + (step.rows - 1) / 4.0);
  const double seconds = std::min(step.seconds, 4 * seconds_for(step.rows));
  const double drafting = std::min(step.mtp_seconds, 3 * mtp_seconds() * step.mtp_drafts);

  // Steps also slow down as chats grow, so a row's cost is read from the change between neighbours.
  if (const int added = step.rows - last_.rows; last_.rows > 0) {
    row_seconds_.sum += added * (seconds - last_.seconds);
    row_seconds_.weight += added * added;
  }
  mtp_seconds_.sum += drafting;
  mtp_seconds_.weight += step.mtp_drafts;
  const double single = std::max(seconds - (step.rows - 1) * row_seconds(), seconds / step.rows);
  single_seconds_ += (single - single_seconds_) / 4;
  last_ = step;
  last_.seconds = seconds;

  const double plain = std::min(seconds_for(step.rows - step.drafts), seconds);
  credit_seconds_ += kAllowance * plain;
  if (step.drafts + step.mtp_drafts > 0)
    credit_seconds_ += plain * (step.sequences + step.accepted) / step.sequences - seconds - drafting;
  // An old gain does not license a long loss.
  credit_seconds_ = std::min(credit_seconds_, 8 * plain);
}

}  // namespace varve::engine
