#include "engine/scheduler/decode_batch.h"

#include <algorithm>

#include "engine/scheduler/admission.h"
#include "ops/step.h"

namespace varve::engine {
namespace {

using Proposal = SpeculationController::Proposal;

/// Takes the source of drafts that has lately been right more often.
Proposal propose(const SchedulerState& state, const RequestState& request) {
  using Source = SpeculationController::Source;
  const SchedulerLimits& limits = state.limits;
  if (request.length < std::ssize(request.prompt)) return {};
  const Source lookup = SpeculationController::source_of(request.match_length);
  const bool takes_lookup =
      request.match_length > 0 &&
      (!limits.has_mtp || state.speculation.acceptance(lookup) > state.speculation.acceptance(Source::kMtp));
  if (!takes_lookup && !limits.has_mtp) return {};
  const int window = limits.speculation_window > 0 ? limits.speculation_window : ops::kMaxDecodeRun;
  return {takes_lookup ? lookup : Source::kMtp, std::min(window, request.max_length - request.length) - 1};
}

void add_drafts(const SchedulerState& state, action::Decode& decode, int rows) {
  const std::span entries(decode.entries);
  std::vector<Proposal> proposals(entries.size());
  std::ranges::transform(entries, proposals.begin(),
                         [&](const action::DecodeEntry& entry) { return propose(state, *entry.request); });
  int spare_rows = state.limits.decode_rows - rows;
  if (state.limits.speculation_window == 0)
    decode.draft_rule = state.speculation.choose(proposals, rows, spare_rows);
  for (int depth = 1; depth < state.limits.speculation_window; ++depth) {
    for (Proposal& proposal : proposals) proposal.count += depth <= proposal.most && spare_rows-- > 0 ? 1 : 0;
  }
  for (std::size_t index = 0; index < entries.size(); ++index) entries[index].drafts = proposals[index];
}

/// Most masks are ready when the step ends, or just after. The others cost the batch a small part of a step.
double mask_patience(const SchedulerState& state) {
  constexpr double kAloneSeconds = 0.02;
  constexpr double kLeastSeconds = 0.0002;
  return state.running.size() == 1 ? kAloneSeconds
                                   : std::max(state.speculation.step_seconds() / 4, kLeastSeconds);
}

}  // namespace

action::Decode build_decode_batch(const SchedulerState& state) {
  action::Decode decode{.mask_patience_seconds = mask_patience(state)};
  for (RequestState* request : state.running) {
    if (request->phase == Phase::kDecode && has_pages(*request) && caller_is_ready(state, *request))
      decode.entries.push_back({request});
  }
  int rows = static_cast<int>(decode.entries.size());
  for (action::DecodeEntry& entry : decode.entries) {
    const int rest = static_cast<int>(entry.request->prompt.size()) - entry.request->length;
    entry.rows = std::clamp(rest, 1, std::min(ops::kMaxDecodeRun, 1 + state.limits.decode_rows - rows));
    rows += entry.rows - 1;
  }
  add_drafts(state, decode, rows);
  return decode;
}

}  // namespace varve::engine
