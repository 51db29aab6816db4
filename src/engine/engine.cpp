#include "varve/engine.h"

#include <format>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>

#include "engine/generation.h"
#include "engine/model_impl.h"

namespace varve {

struct Engine::Impl {
  Impl(std::shared_ptr<const Model::Impl> opened, const Settings& given)
      : model(std::move(opened)),
        settings(engine::checked_settings(given, model->geometry, model->file.name())),
        choice(engine::DeviceChoice::parse(settings.device)) {}

  void check(const Prompt& prompt) const;
  [[nodiscard]] engine::Responder responder(const Request& request, const EventHandler& on_event) const;
  engine::Device& opened_device();
  bool load(const EventHandler& on_event);

  std::shared_ptr<const Model::Impl> model;
  Settings settings;
  engine::DeviceChoice choice;

  std::mutex turn;  ///< Guards the rest.
  std::optional<engine::Device> device;
  std::unique_ptr<engine::Runner> runner;
  engine::Conversation conversation;
};

namespace {

const EventHandler& ignore() {
  static const EventHandler handler = [](const Event& /*event*/) { return true; };
  return handler;
}

}  // namespace

void Engine::Impl::check(const Prompt& prompt) const {
  const std::size_t size = prompt.tokens.size();
  if (size == 0) throw Error("the prompt has no tokens", "give at least one");
  model->check(prompt.tokens);
  if (std::cmp_less_equal(size, settings.context)) return;
  const int limit = model->geometry.max_context;
  throw Error(std::format("the prompt has {} tokens, but the context of {} is {}", size, model->file.name(),
                          settings.context),
              std::cmp_less_equal(size, limit)
                  ? std::format("shorten the prompt, or raise --context (up to {})", limit)
                  : std::format("shorten the prompt: no --context above {} suits this model", limit),
              Error::Kind::kContextFull);
}

engine::Responder Engine::Impl::responder(const Request& request, const EventHandler& on_event) const {
  check(request.prompt);
  if (request.max_tokens && *request.max_tokens < 1) {
    throw Error(std::format("a reply cannot be limited to {} tokens", *request.max_tokens),
                "allow at least one, or set no limit");
  }
  return {{&model->tokenizer, &model->masks, model->geometry.vocabulary, model->padding},
          request,
          engine::sampling_rules(request.sampling, model->geometry.architecture, request.prompt.in_reasoning),
          on_event};
}

engine::Device& Engine::Impl::opened_device() {
  if (!device) device = engine::open_device(choice, settings.threads);
  return *device;
}

bool Engine::Impl::load(const EventHandler& on_event) {
  if (runner) return true;
  engine::Device& target = opened_device();
  const model::Weights weights(model->file, model->geometry, settings.hc_q8);
  const engine::Plan plan = engine::plan_for(target, model->geometry, weights, settings);
  const std::int64_t total = weights.bytes();
  const auto report = [&](std::int64_t done) {
    return on_event({.kind = Event::Kind::kLoading, .done = done, .total = total});
  };
  try {
    runner = std::make_unique<engine::Runner>(
        model->file, model->geometry, plan.capacity, target, [&](std::int64_t done) {
          if (!report(done)) throw Error("loading was cancelled", "load again", Error::Kind::kCancelled);
        });
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::kCancelled) throw;
    return false;
  }
  return report(total);
}

Engine::Engine(const Model& model, const Settings& settings)
    : impl_(std::make_unique<Impl>(model.impl_, settings)) {}

Engine::~Engine() = default;
Engine::Engine(Engine&& other) noexcept = default;
Engine& Engine::operator=(Engine&& other) noexcept = default;

int Engine::context() const { return impl_->settings.context; }

std::string Engine::device() {
  const std::scoped_lock lock(impl_->turn);
  return impl_->opened_device().description();
}

void Engine::check(const Request& request) const { std::ignore = impl_->responder(request, ignore()); }

bool Engine::load(const EventHandler& on_event) {
  const std::scoped_lock lock(impl_->turn);
  return impl_->load(on_event ? on_event : ignore());
}

Reply Engine::generate(const Request& request, const EventHandler& on_event) {
  const EventHandler& handler = on_event ? on_event : ignore();
  engine::Responder responder = impl_->responder(request, handler);
  const std::scoped_lock lock(impl_->turn);
  if (!impl_->load(handler)) return {.finish = Reply::Finish::kCancelled};
  if (!impl_->settings.prompt_cache) engine::forget(*impl_->runner, impl_->conversation);
  return engine::generate(*impl_->runner, impl_->conversation, impl_->model->tokenizer, request.prompt.tokens,
                          responder, handler);
}

void Engine::evaluate(const Prompt& prompt, const LogitHandler& on_logits) {
  impl_->check(prompt);
  const std::scoped_lock lock(impl_->turn);
  impl_->load(ignore());
  engine::Runner& runner = *impl_->runner;
  const int sequence = impl_->conversation.sequence;
  engine::forget(*impl_->runner, impl_->conversation);

  bool wanted = true;
  while (wanted && runner.length(sequence) < std::ssize(prompt.tokens)) {
    runner.read_chunk(sequence, prompt.tokens, 0, [&](int position, std::span<float> logits) {
      wanted = wanted && on_logits(position, logits);
    });
  }
}

}  // namespace varve
