#include "engine/scheduler/simulation.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "model/memory/capacity.h"

namespace varve::test {
namespace {

using engine::Phase;
namespace action = engine::action;

SimulatedRequest& simulated(engine::RequestState* state) { return static_cast<SimulatedRequest&>(*state); }

}  // namespace

SimulatedRequest& Simulation::arrive(int system, int system_tokens, int own_tokens, int reply_tokens) {
  SimulatedRequest& request = requests.emplace_back();
  request.tokens.assign(system_tokens, system);
  request.tokens.resize(system_tokens + own_tokens, 1000 + static_cast<Token>(requests.size()));
  request.prompt = request.tokens;
  request.max_length = system_tokens + own_tokens + reply_tokens - 1;
  state.waiting.push_back(&request);
  return request;
}

void Simulation::observe() {
  state.held_pages = static_cast<int>(holders_.size());
  std::set<int> owned;
  for (engine::RequestState* running : state.running) {
    SimulatedRequest& request = simulated(running);
    request.pages.owned = static_cast<int>(request.page_ids.size());
    request.pages.mapped = request.pages.are_held ? request.pages.owned : 0;
    request.pages.idle = static_cast<int>(
        std::ranges::count_if(request.page_ids, [&](int id) { return !holders_.contains(id); }));
    owned.insert(request.page_ids.begin(), request.page_ids.end());
  }
  EXPECT_LE(state.held_pages, state.limits.device_pages);
  EXPECT_LE(std::ssize(owned), state.limits.device_pages + state.limits.host_pages);
}

engine::Action Simulation::step() {
  observe();
  engine::Action next = engine::schedule(state);
  std::visit([&](const auto& action) { execute(action); }, next);
  return next;
}

bool Simulation::let_threads_run(double chance) {
  bool any_was_behind = false;
  const auto catches_up = [&](bool is_behind) {
    any_was_behind = any_was_behind || is_behind;
    return is_behind && std::bernoulli_distribution(chance)(random_);
  };
  for (engine::RequestState* running : state.running) {
    SimulatedRequest& request = simulated(running);
    if (catches_up(request.has_task)) request.has_task = false;
    if (catches_up(request.backlog > 0 && !request.caller_is_stuck)) --request.backlog;
    if (catches_up(request.phase == Phase::kSample && !request.is_mask_ready && !request.mask_is_stuck))
      request.is_mask_ready = true;
  }
  return any_was_behind;
}

void Simulation::run_until_idle() {
  for (int steps = 0; steps < 1'000'000; ++steps) {
    const bool is_idle = std::holds_alternative<action::Idle>(step());
    if (!let_threads_run(1) && is_idle) return;
  }
  ADD_FAILURE() << "the scheduler never comes to rest";
}

void Simulation::hold(SimulatedRequest& request, bool holds) {
  if (std::exchange(request.pages.are_held, holds) == holds) return;
  for (const int id : request.page_ids) {
    holders_[id] += holds ? 1 : -1;
    if (holders_[id] == 0) holders_.erase(id);
  }
}

Phase Simulation::phase_after_prefill(const SimulatedRequest& request) {
  const std::vector<int>& positions = request.checkpoint_positions;
  return !positions.empty() && request.length < positions.back() ? Phase::kPrefill : Phase::kDecode;
}

void Simulation::execute(const action::Admit& admit) {
  EXPECT_EQ(std::ranges::count(state.running, admit.sequence, &engine::RequestState::sequence), 0);
  EXPECT_TRUE(admit.sequence >= 0 && admit.sequence < state.limits.sequences);
  engine::update(state, admit);
  SimulatedRequest& request = simulated(admit.request);
  const auto system =
      static_cast<int>(std::ranges::count_if(request.tokens, [](Token id) { return id < 1000; }));
  if (checkpoints_.contains({request.tokens.begin(), request.tokens.begin() + system}))
    request.length = system;
  for (const int position : {system, static_cast<int>(request.tokens.size()) - 11}) {
    const std::vector<int>& positions = request.checkpoint_positions;
    if (position > (positions.empty() ? request.length : positions.back()))
      request.checkpoint_positions.push_back(position);
  }
  request.has_task = true;
}

void Simulation::execute(const action::Restore& restore) {
  SimulatedRequest& request = simulated(restore.request);
  EXPECT_EQ(state.prefilling, nullptr);
  EXPECT_FALSE(request.has_task);
  if (request.length > 0) {
    request.page_ids =
        checkpoints_.at({request.tokens.begin(), request.tokens.begin() + request.length}).page_ids;
    request.page_ids.back() = next_page_id_++;
  }
  ++request.backlog;
  engine::update(state, restore, phase_after_prefill(request));
}

void Simulation::execute(const action::Allocate& allocate) {
  SimulatedRequest& request = simulated(allocate.request);
  EXPECT_LE(allocate.length, request.max_length);
  hold(request, false);
  while (std::ssize(request.page_ids) < model::pages_for(allocate.length))
    request.page_ids.push_back(next_page_id_++);
  hold(request, true);
  engine::update(state, allocate, true);
}

void Simulation::execute(const action::Preempt& preempt) {
  EXPECT_NE(preempt.request, state.prefilling);
  EXPECT_NE(preempt.request, state.running.front());
  hold(simulated(preempt.request), false);
  ++preemptions;
}

void Simulation::execute(const action::Prefill& prefill) {
  SimulatedRequest& request = simulated(prefill.request);
  EXPECT_TRUE(state.prefilling == nullptr || state.prefilling == &request);
  EXPECT_GE(request.pages.mapped * ops::kPageTokens, std::ssize(request.prompt));
  if (request.tasks_left == 0) request.tasks_left = kTasksPerBatch;
  if (--request.tasks_left > 0)
    return engine::update(state, prefill, {.seconds = kTaskSeconds, .is_in_flight = true});

  const int checkpoint = *std::ranges::upper_bound(request.checkpoint_positions, request.length);
  const int end = std::min(checkpoint, (request.length / kChunk + 1) * kChunk);
  prefilled_tokens += end - std::exchange(request.length, end);
  if (end == checkpoint) {
    checkpoints_[{request.tokens.begin(), request.tokens.begin() + end}].page_ids.assign(
        request.page_ids.begin(), request.page_ids.begin() + model::pages_for(end));
  }
  ++request.backlog;
  engine::update(state, prefill, {.seconds = kTaskSeconds, .next = phase_after_prefill(request)});
}

void Simulation::add_tokens(SimulatedRequest& request, int count) {
  request.generated += count;
  ++request.backlog;
  request.match_length = static_cast<int>(random_() % 2 * (3 + random_() % 20));
  request.phase = request.length == request.max_length ? Phase::kFinished : Phase::kDecode;
}

void Simulation::execute(const action::Decode& decode) {
  engine::DecodeOutcome outcome{.seconds = kStepSeconds};
  int rows = 0;
  for (const action::DecodeEntry& entry : decode.entries) {
    SimulatedRequest& request = simulated(entry.request);
    const int run = entry.rows + entry.drafts.count;
    rows += run;
    EXPECT_EQ(request.phase, Phase::kDecode);
    EXPECT_LE(run, ops::kMaxDecodeRun);
    EXPECT_LE(request.length + run, std::min(request.max_length, request.pages.mapped * ops::kPageTokens));
    EXPECT_TRUE(entry.drafts.count == 0 || request.length >= std::ssize(request.prompt));

    const bool samples = request.length + entry.rows >= std::ssize(request.prompt);
    const bool is_late = request.mask_is_stuck || std::bernoulli_distribution(late_mask_chance)(random_);
    const int accepted = is_late ? 0 : static_cast<int>(random_() % (entry.drafts.count + 1));
    request.length += entry.rows + accepted;
    request.is_mask_ready = false;
    outcome.entries.push_back({.accepted = accepted,
                               .is_deferred = samples && is_late,
                               .has_token = samples && !is_late,
                               .drafts = entry.drafts.count});
  }
  EXPECT_LE(rows, state.limits.decode_rows);
  engine::update(state, decode, outcome);
  for (std::size_t index = 0; index < decode.entries.size(); ++index) {
    if (outcome.entries[index].has_token)
      add_tokens(simulated(decode.entries[index].request), 1 + outcome.entries[index].accepted);
  }
}

void Simulation::execute(const action::Sample& sample) {
  EXPECT_TRUE(sample.request->is_mask_ready);
  add_tokens(simulated(sample.request), 1);
}

void Simulation::execute(const action::Abort& abort) { abort.request->phase = Phase::kFinished; }

void Simulation::execute(const action::Finish& finish) {
  SimulatedRequest& request = simulated(finish.request);
  EXPECT_FALSE(request.has_task);
  hold(request, false);
  request.is_done = true;
  engine::update(state, finish);
}

}  // namespace varve::test
