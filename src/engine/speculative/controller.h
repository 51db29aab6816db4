#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/speculative/draft_rule.h"

namespace varve::engine {

/// Decides how many drafts a decode step gets, from how often drafts are accepted and from what steps have
/// cost. Missed experts and the rest of the batch are part of that cost.
///
/// It keeps an account of the time that drafts have won or lost, and allows none while that is overdrawn.
class SpeculationController {
 public:
  /// The share of all steps' time that drafts may lose.
  static constexpr double kAllowance = 0.02;

  /// Where drafts come from: the MTP block, or prompt lookup with a match of some length.
  enum class Source : std::uint8_t { kMtp, kShortMatch, kMatch, kLongMatch };

  /// The drafts that one sequence could have.
  struct Proposal {
    Source source = Source::kMtp;
    int most = 0;
    int count = 0;  ///< `choose` sets it. The rule may end the MTP block's drafts before that.
  };

  /// What one decode step did, and what it cost.
  struct StepCost {
    int sequences = 0;
    int rows = 0;
    int drafts = 0;
    int mtp_drafts = 0;  ///< With those that were dropped, and so had no row.
    int accepted = 0;
    double mtp_seconds = 0;
    double seconds = 0;  ///< The time of all but the MTP block's drafts.
  };

  static Source source_of(int match_length);
  /// The chance that a draft is accepted, if those before it were.
  [[nodiscard]] double acceptance(Source source) const;
  [[nodiscard]] double step_seconds() const { return last_.seconds; }

  /// Shares out at most `spare_rows`, in a step that has `rows` without drafts. Each sequence has one
  /// proposal.
  DraftRule choose(std::span<Proposal> proposals, int rows, int spare_rows) const;

  void observe(Source source, int drafts, int accepted);
  void observe(const DraftChain& chain);
  void observe(const StepCost& step);

 private:
  /// A mean whose old samples decay, so that it returns to a hopeful prior and is put to the test again.
  struct Estimate {
    double sum = 0;
    double weight = 0;

    [[nodiscard]] double mean(double prior, double prior_weight) const {
      return (sum + prior * prior_weight) / (weight + prior_weight);
    }
  };

  enum class Pace : std::uint8_t { kUnseen, kUsual, kSlow };

  bool is_hiccup(const StepCost& step);
  [[nodiscard]] DraftRule rule_for(double tokens_per_second) const;
  [[nodiscard]] double row_seconds() const;
  [[nodiscard]] double mtp_seconds() const;
  [[nodiscard]] double seconds_for(int rows) const { return single_seconds_ + (rows - 1) * row_seconds(); }

  std::array<Estimate, 4> acceptance_;
  std::array<Estimate, DraftRule::kConfidences> by_confidence_;
  Estimate row_seconds_;
  Estimate mtp_seconds_;
  double single_seconds_ = 0;  ///< The time of a step with one row.
  double credit_seconds_ = 0;
  StepCost last_;
  std::vector<Pace> last_pace_;  ///< That of the last step with each number of rows.
};

}  // namespace varve::engine
