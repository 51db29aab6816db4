// The scheduler: pure functions over the requests' state. It knows no thread, no device and no model.
#pragma once

#include "engine/scheduler/actions.h"

namespace varve::engine {

/// Decides what the engine does next.
///
/// Bookkeeping comes first. Then prefill and decode share the device in time slices: between the layers of a
/// prefill, the other requests get a decode step. Prompts take turns batch by batch.
Action schedule(const SchedulerState& state);

/// Whether the request could go on, were it not for the others.
bool is_held_up(const SchedulerState& state, const RequestState& request);

// Each of these records that an action has been executed.

void update(SchedulerState& state, const action::Admit& admit);
/// `next` is kPrefill, or kDecode if the checkpoint leaves only the prompt's last few tokens.
void update(SchedulerState& state, const action::Restore& restore, Phase next);
void update(SchedulerState& state, const action::Allocate& allocate, bool succeeded);

struct PrefillOutcome {
  double seconds = 0;
  bool is_in_flight = false;  ///< The batch or the image has further tasks.
  bool is_abortable = false;
  Phase next = Phase::kPrefill;
};
void update(SchedulerState& state, const action::Prefill& prefill, const PrefillOutcome& outcome);

struct DecodeOutcome {
  struct Entry {
    int accepted = 0;
    bool is_deferred = false;  ///< Its mask was late, so nothing was sampled.
    bool has_token = false;
    bool lookup_was_right = false;  ///< Prompt lookup's first draft, tried or not, equals the first token.
    int drafts = 0;                 ///< Those that had a row.
    DraftChain chain;
  };

  std::vector<Entry> entries;
  double mtp_seconds = 0;
  double seconds = 0;
};
void update(SchedulerState& state, const action::Decode& decode, const DecodeOutcome& outcome);

void update(SchedulerState& state, const action::Finish& finish);

}  // namespace varve::engine
