// What the scheduler can tell the engine loop to do next.
#pragma once

#include <variant>
#include <vector>

#include "engine/scheduler/state.h"

namespace varve::engine {
namespace action {

/// Sleeps until another thread has changed something.
struct Idle {};

struct Admit {
  RequestState* request;
  int sequence;
};

/// Starts the request's sequence from its checkpoint, or anew.
struct Restore {
  RequestState* request;
};

/// Holds the request's KV pages on the device, for `length` tokens.
struct Allocate {
  RequestState* request;
  int length;
};

/// Lets the request's KV pages be swapped out, to make room for an older one.
struct Preempt {
  RequestState* request;
};

/// Runs one more task of the request's prefill: about one layer.
struct Prefill {
  RequestState* request;
  bool waits_for_device;  ///< Other requests decode, so the task's real time must be known.
};

struct DecodeEntry {
  RequestState* request = nullptr;
  int rows = 1;  ///< Without drafts. Only the end of a prompt has more than one.
  SpeculationController::Proposal drafts;
};

struct Decode {
  std::vector<DecodeEntry> entries;
  double mask_patience_seconds = 0;
  DraftRule draft_rule;
};

/// Samples the token that was put off for its mask.
struct Sample {
  RequestState* request;
};

/// Fails the request, since the system has refused memory that the page pool was counting on.
struct Abort {
  RequestState* request;
};

/// Frees all that the request has, and lets its caller return.
struct Finish {
  RequestState* request;
};

}  // namespace action

using Action = std::variant<action::Idle, action::Admit, action::Restore, action::Allocate, action::Preempt,
                            action::Prefill, action::Decode, action::Sample, action::Abort, action::Finish>;

}  // namespace varve::engine
