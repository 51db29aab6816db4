#include "engine/loop/engine_loop.h"

#include <chrono>
#include <utility>

namespace varve::engine {
namespace {

/// Every state that the scheduler knows is part of an EngineRequest.
EngineRequest& request_of(RequestState* state) { return static_cast<EngineRequest&>(*state); }

/// Only a fault of the device, or a NaN, can have spoiled checkpoints. A request's own fault spoils none.
bool may_spoil_checkpoints(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& known) {
    return known.kind() == Error::Kind::kDevice;
  } catch (...) {
    return false;
  }
}

BatchEntry batch_entry_of(const action::DecodeEntry& scheduled) {
  EngineRequest& request = request_of(scheduled.request);
  BatchEntry entry{.sequence = request.sequence};
  if (request.length + scheduled.rows >= std::ssize(request.prompt))
    entry.sampler = &request.generator.value();
  if (request.length < std::ssize(request.prompt)) {
    for (const Token token : request.prompt.subspan(request.length, scheduled.rows))
      entry.input.push_back(token);
    return entry;
  }
  entry.input.push_back(request.next_input);
  const bool is_mtp = scheduled.drafts.source == SpeculationController::Source::kMtp;
  (is_mtp ? entry.mtp_drafts : entry.drafts) = scheduled.drafts.count;
  for (int index = 0; index < entry.drafts; ++index)
    entry.input.push_back(request.proposer.value().draft(request.match, index));
  return entry;
}

DecodeOutcome outcome_of(const action::Decode& decode, const StepResult& step) {
  DecodeOutcome outcome{.mtp_seconds = step.mtp_seconds, .seconds = step.seconds};
  for (std::size_t index = 0; index < step.entries.size(); ++index) {
    const EngineRequest& request = request_of(decode.entries[index].request);
    const EntryResult& result = step.entries[index];
    const std::span<const Token> sampled = result.sampled.tokens();
    outcome.entries.push_back(
        {.accepted = result.accepted(),
         .is_deferred = !result.deferred_logits.empty(),
         .has_token = !sampled.empty(),
         .lookup_was_right = !sampled.empty() && request.match.length > 0 &&
                             request.proposer.value().draft(request.match, 0) == sampled[0],
         .drafts = result.drafts,
         .chain = result.chain});
  }
  return outcome;
}

}  // namespace

EngineLoop::EngineLoop(ModelRunner& runner, const text::Tokenizer& tokenizer, StatsRecorder& stats,
                       Options options)
    : runner_(runner),
      stats_(stats),
      state_{.limits = {.sequences = runner.capacity().sequences,
                        .device_pages = runner.pages().device_pages(),
                        .decode_rows = runner.capacity().decode_rows(),
                        .speculation_window = options.speculation_window,
                        .has_mtp = runner.config().mtp.has_value()}},
      executor_(runner),
      cache_(runner, tokenizer, calls_, std::move(options.cache)),
      prefiller_(runner, cache_) {
  stats_.record_state(state_, runner_);
  thread_ = std::jthread([this](const std::stop_token& stop) { loop(stop); });
}

EngineLoop::~EngineLoop() {
  cache_.close();
  thread_.request_stop();
  calls_.wake();
}

void EngineLoop::submit(EngineRequest& request) {
  calls_.run([&] { state_.waiting.push_back(&request); });
}

void EngineLoop::loop(const std::stop_token& stop) {
  for (bool is_idle = true; !stop.stop_requested();) {
    calls_.serve(is_idle);
    try {
      observe();
      const Action next = schedule(state_);
      is_idle = std::holds_alternative<action::Idle>(next);
      std::visit([&](const auto& action) { execute(action); }, next);
    } catch (...) {
      // Only a lack of memory gets here. Ending the youngest request frees some.
      is_idle = false;
      const auto& requests = state_.waiting.empty() ? state_.running : state_.waiting;
      if (!requests.empty()) fail(*requests.back(), std::current_exception());
    }
  }
}

/// Copies into the scheduler's state what other threads and the page pool know.
void EngineLoop::observe() {
  state_.held_pages = runner_.pages().held();
  state_.limits.host_pages = runner_.pages().host_pages();
  for (RequestState* waiting : state_.waiting) waiting->is_cancelled = request_of(waiting).cancel_requested;
  for (RequestState* running : state_.running) {
    EngineRequest& request = request_of(running);
    request.backlog = request.output.backlog();
    request.has_task = request.output.has_task();
    // A caller cancels before it acknowledges, so this is read last.
    request.is_cancelled = request.cancel_requested;
    request.is_mask_ready = request.phase == Phase::kSample && request.generator.value().wait_until_ready({});

    const Sequence& sequence = runner_.sequence(request.sequence);
    request.pages = {sequence.owned_pages(), sequence.mapped_pages(), sequence.idle_pages(),
                     sequence.holds_pages()};
    if (request.phase != Phase::kRestore && running != state_.prefilling) request.length = sequence.length();
    request.is_held_up = is_held_up(state_, request);
  }
  stats_.record_state(state_, runner_);
}

void EngineLoop::attempt(RequestState& request, FunctionRef<void(EngineRequest&)> work) try {
  work(request_of(&request));
} catch (...) {
  fail(request, std::current_exception());
}

void EngineLoop::fail(RequestState& failed, const std::exception_ptr& error) {
  EngineRequest& request = request_of(&failed);
  request.phase = Phase::kFinished;
  if (!request.error) request.error = error;
}

void EngineLoop::execute(const action::Admit& admit) {
  update(state_, admit);
  attempt(*admit.request, [&](EngineRequest& request) {
    runner_.sequence(request.sequence).images = request.inputs.images();
    if (request.streams_logits) return;
    cache_.look_up(request);
    request.output.push(output::SetUp{request.cached_tokens});
  });
}

void EngineLoop::execute(const action::Restore& restore) {
  attempt(*restore.request, [&](EngineRequest& request) {
    cache_.restore(request);
    update(state_, restore, prefiller_.begin(request));
  });
}

void EngineLoop::execute(const action::Allocate& allocate) {
  attempt(*allocate.request, [&](EngineRequest& request) {
    update(state_, allocate, runner_.sequence(request.sequence).reserve(allocate.length));
  });
}

void EngineLoop::execute(const action::Preempt& preempt) {
  runner_.sequence(preempt.request->sequence).release_pages();
  stats_.record_preemption();
}

void EngineLoop::execute(const action::Prefill& prefill) {
  // Should the task fail, the request's Finish must find what it left in flight.
  state_.prefilling = prefill.request;
  attempt(*prefill.request, [&](EngineRequest& request) {
    const auto start = std::chrono::steady_clock::now();
    PrefillOutcome outcome = prefiller_.advance(request);
    if (prefill.waits_for_device) runner_.pipeline().finish();
    outcome.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    update(state_, prefill, outcome);
  });
}

void EngineLoop::execute(const action::Decode& decode) {
  StepResult step;
  try {
    if (state_.prefilling != nullptr) runner_.pipeline().finish();
    std::vector<BatchEntry> batch(decode.entries.size());
    std::ranges::transform(decode.entries, batch.begin(), batch_entry_of);
    step = executor_.decode(std::move(batch), std::chrono::duration<double>(decode.mask_patience_seconds),
                            decode.draft_rule);
    update(state_, decode, outcome_of(decode, step));
  } catch (...) {
    for (const action::DecodeEntry& entry : decode.entries) fail(*entry.request, std::current_exception());
    return;
  }

  for (std::size_t index = 0; index < step.entries.size(); ++index) {
    attempt(*decode.entries[index].request, [&](EngineRequest& request) {
      EntryResult& result = step.entries[index];
      if (result.error) std::rethrow_exception(result.error);
      request.drafts += result.drafts;
      request.accepted_drafts += result.accepted();
      request.deferred_logits = std::move(result.deferred_logits);
      if (result.sampled.size() > 0) accept_tokens(request, result.sampled.tokens());
    });
  }
}

void EngineLoop::execute(const action::Sample& sample) {
  attempt(*sample.request, [&](EngineRequest& request) {
    std::vector<float> logits = std::exchange(request.deferred_logits, {});
    const Token token =
        request.generator.value().sample({{}, [&] { return std::span(logits); }}, request.length);
    request.phase = Phase::kDecode;
    accept_tokens(request, {&token, 1});
  });
}

/// Sends the tokens' events to the caller, whose thread writes them out while the next step runs.
void EngineLoop::accept_tokens(EngineRequest& request, std::span<const Token> tokens) {
  ReplyGenerator& generator = request.generator.value();
  const bool is_over = generator.ended() || runner_.length(request.sequence) == context();
  if (is_over) request.ending = generator.finish(Reply::Finish::kContextFull);
  std::vector<OwnedEvent> events = generator.take_events();
  if (!request.last_token_at)
    events.insert(events.begin(), prefill_progress(request, static_cast<int>(request.prompt.size())));
  stats_.record_tokens(request, static_cast<int>(tokens.size()));
  request.output.push(output::Events{std::move(events)});

  if (is_over || generator.wants_checkpoint()) cache_.save(request.sequence);
  if (is_over) {
    request.phase = cache_.look_up_branch(request) ? Phase::kRestore : Phase::kFinished;
    return;
  }
  NgramProposer& proposer = request.proposer.value();
  for (const Token token : tokens) proposer.push(token);
  request.next_input = tokens.back();
  if (state_.limits.speculation_window != 1) request.match = proposer.match();
  request.match_length = request.match.length;
}

void EngineLoop::execute(const action::Abort& abort) {
  fail(*abort.request, std::make_exception_ptr(
                           Error("the system refused the memory for this request's KV cache",
                                 "close other programs, or lower --parallel", Error::Kind::kOutOfMemory)));
}

void EngineLoop::execute(const action::Finish& finish) {
  if (finish.request->sequence != RequestState::kNoSequence) {
    attempt(*finish.request, [&](EngineRequest& request) {
      if (finish.request == state_.prefilling) prefiller_.abort();
      if (request.error && may_spoil_checkpoints(request.error)) return cache_.drop(request);
      // A retry of a cancelled request goes on from where it stopped.
      if (!request.error && !request.ending && !request.streams_logits) cache_.save(request.sequence);
      for (const auto& stage : runner_.pipeline().stages()) stage->save_ranking();
    });
    runner_.sequence(finish.request->sequence).clear();
    runner_.sequence(finish.request->sequence).images = {};
  }
  EngineRequest& request = request_of(finish.request);
  request.start.reset();
  update(state_, finish);
  stats_.record_state(state_, runner_);
  request.output.close();
}

}  // namespace varve::engine
