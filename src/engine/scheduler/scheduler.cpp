#include "engine/scheduler/scheduler.h"

#include <algorithm>

#include "engine/scheduler/admission.h"
#include "engine/scheduler/decode_batch.h"
#include "model/memory/capacity.h"

namespace varve::engine {
namespace {

/// Prefill keeps the device for this long, or for two decode steps' time if that is longer.
constexpr double kLeastSliceSeconds = 0.02;

template <class Predicate>
RequestState* first_of(const std::vector<RequestState*>& requests, const Predicate& predicate) {
  const auto found =
      std::ranges::find_if(requests, [&](RequestState* request) { return predicate(*request); });
  return found == requests.end() ? nullptr : *found;
}

RequestState* next_to_finish(const SchedulerState& state) {
  const auto is_over = [&](const RequestState& request) {
    // A caller's task may still hand a checkpoint to its request.
    if (request.has_task) return false;
    return request.phase == Phase::kFinished ||
           (request.is_cancelled && (&request != state.prefilling || state.prefill_is_abortable));
  };
  RequestState* const running = first_of(state.running, is_over);
  return running != nullptr ? running : first_of(state.waiting, is_over);
}

/// The workspace of a prefill batch may cover the state slots that are not in use, so none is restored then.
RequestState* next_to_restore(const SchedulerState& state) {
  if (state.prefilling != nullptr) return nullptr;
  return first_of(state.running, [](const RequestState& request) {
    return request.phase == Phase::kRestore && !request.has_task;
  });
}

RequestState* next_to_sample(const SchedulerState& state) {
  return first_of(state.running, [](const RequestState& request) {
    return request.phase == Phase::kSample && request.is_mask_ready && has_pages(request);
  });
}

RequestState* next_to_prefill(const SchedulerState& state) {
  if (state.prefilling != nullptr)
    return caller_is_ready(state, *state.prefilling) ? state.prefilling : nullptr;
  RequestState* next = nullptr;
  for (RequestState* request : state.running) {
    if (request->phase != Phase::kPrefill || !has_pages(*request) || !caller_is_ready(state, *request))
      continue;
    if (next == nullptr || request->last_prefill_turn < next->last_prefill_turn) next = request;
  }
  return next;
}

bool is_decoding(const RequestState& request) {
  return request.phase == Phase::kDecode || request.phase == Phase::kSample;
}

void retry_allocations(SchedulerState& state) {
  for (RequestState* request : state.running) request->allocation_failed = false;
}

void observe_drafts(SpeculationController& speculation, const action::DecodeEntry& entry,
                    const DecodeOutcome::Entry& result) {
  if (!result.has_token) return;
  const SpeculationController::Proposal& drafts = entry.drafts;
  if (drafts.source == SpeculationController::Source::kMtp) {
    speculation.observe(result.chain);
  } else {
    speculation.observe(drafts.source, drafts.count, result.accepted);
  }
  // A match can be judged without being tried.
  const bool is_untried = drafts.count == 0 || drafts.source == SpeculationController::Source::kMtp;
  if (const int match = entry.request->match_length; match > 0 && is_untried)
    speculation.observe(SpeculationController::source_of(match), 1, result.lookup_was_right ? 1 : 0);
}

}  // namespace

Action schedule(const SchedulerState& state) {
  if (RequestState* request = next_to_finish(state)) return action::Finish{request};
  if (const auto admit = next_admission(state)) return *admit;
  if (RequestState* request = next_to_restore(state)) return action::Restore{request};
  if (auto allocation = next_allocation(state)) return *std::move(allocation);
  if (RequestState* request = next_to_sample(state)) return action::Sample{request};

  RequestState* const prefill = next_to_prefill(state);
  const double slice_seconds = std::max(kLeastSliceSeconds, 2 * state.speculation.step_seconds());
  if (prefill == nullptr || state.prefill_seconds >= slice_seconds) {
    if (action::Decode decode = build_decode_batch(state); !decode.entries.empty()) return decode;
  }
  if (prefill == nullptr) return action::Idle{};
  return action::Prefill{prefill, first_of(state.running, is_decoding) != nullptr};
}

bool is_held_up(const SchedulerState& state, const RequestState& request) {
  if (request.phase == Phase::kWaiting) return true;
  if (state.running.size() == 1 || &request == state.prefilling) return false;
  return !has_pages(request) || (state.prefilling != nullptr && !is_decoding(request));
}

void update(SchedulerState& state, const action::Admit& admit) {
  RequestState& request = *admit.request;
  state.running.push_back(&request);
  std::erase(state.waiting, &request);
  request.phase = Phase::kRestore;
  request.sequence = admit.sequence;
  request.granted_pages = model::pages_for(static_cast<int>(request.prompt.size()));
}

void update(SchedulerState& state, const action::Restore& restore, Phase next) {
  restore.request->phase = next;
  retry_allocations(state);
}

void update(SchedulerState& /*state*/, const action::Allocate& allocate, bool succeeded) {
  RequestState& request = *allocate.request;
  request.granted_pages = std::max(request.granted_pages, model::pages_for(allocate.length));
  request.allocation_failed = !succeeded;
}

void update(SchedulerState& state, const action::Prefill& prefill, const PrefillOutcome& outcome) {
  state.prefill_seconds += outcome.seconds;
  state.prefilling = outcome.is_in_flight ? prefill.request : nullptr;
  state.prefill_is_abortable = outcome.is_abortable;
  if (outcome.is_in_flight) return;
  prefill.request->phase = outcome.next;
  prefill.request->last_prefill_turn = ++state.prefill_turns;
  retry_allocations(state);
}

void update(SchedulerState& state, const action::Decode& decode, const DecodeOutcome& outcome) {
  state.prefill_seconds = 0;
  SpeculationController::StepCost cost{.sequences = static_cast<int>(decode.entries.size()),
                                       .mtp_seconds = outcome.mtp_seconds,
                                       .seconds = outcome.seconds};
  for (std::size_t index = 0; index < decode.entries.size(); ++index) {
    const action::DecodeEntry& entry = decode.entries[index];
    const DecodeOutcome::Entry& result = outcome.entries[index];
    observe_drafts(state.speculation, entry, result);
    if (result.is_deferred) entry.request->phase = Phase::kSample;
    cost.rows += entry.rows + result.drafts;
    cost.drafts += result.drafts;
    cost.mtp_drafts += result.chain.size;
    cost.accepted += result.accepted;
  }
  state.speculation.observe(cost);
}

void update(SchedulerState& state, const action::Finish& finish) {
  std::erase(state.waiting, finish.request);
  std::erase(state.running, finish.request);
  if (state.prefilling == finish.request) state.prefilling = nullptr;
  retry_allocations(state);
}

}  // namespace varve::engine
