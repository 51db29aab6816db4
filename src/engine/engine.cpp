#include "varve/engine.h"

#include <atomic>
#include <format>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>

#include "engine/generation.h"
#include "engine/loader.h"
#include "engine/model_impl.h"
#include "engine/settings.h"

namespace varve {

struct Engine::Impl {
  Impl(std::shared_ptr<const Model::Impl> opened, Settings given)
      : model(std::move(opened)),
        settings(std::move(given)),
        choice(engine::DeviceChoice::parse(settings.device)),
        context(engine::wanted_context(settings, model->geometry)) {
    engine::check_settings(settings, model->geometry, model->file.name());
  }

  void check(const Prompt& prompt) const;
  [[nodiscard]] engine::Responder responder(const Request& request, const EventHandler& on_event) const;
  engine::Device& opened_device();
  bool load(const EventHandler& on_event);

  std::shared_ptr<const Model::Impl> model;
  Settings settings;
  engine::DeviceChoice choice;
  std::atomic<int> context;

  std::mutex turn;  ///< Guards the rest.
  std::optional<engine::Device> device;
  engine::Loaded loaded;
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
  if (std::cmp_less_equal(size, context.load())) return;
  const int limit = model->geometry.max_context;
  throw Error(std::format("the prompt has {} tokens, but the context of {} is {}", size, model->file.name(),
                          context.load()),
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

bool Engine::Impl::load(const EventHandler& on_event) try {
  if (loaded.runner) return true;
  loaded =
      engine::load_model(model->file, model->geometry, settings, opened_device(), [&](const Event& event) {
        if (!on_event(event)) throw Error("loading was cancelled", "load again", Error::Kind::kCancelled);
      });
  context = loaded.plan.capacity.context;
  return true;
} catch (const Error& error) {
  if (error.kind() != Error::Kind::kCancelled) throw;
  return false;
}

Engine::Engine(const Model& model, const Settings& settings)
    : impl_(std::make_unique<Impl>(model.impl_, settings)) {}

Engine::~Engine() = default;
Engine::Engine(Engine&& other) noexcept = default;
Engine& Engine::operator=(Engine&& other) noexcept = default;

int Engine::context() const { return impl_->context; }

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
  impl_->check(request.prompt);  // Loading may have lowered the context.
  engine::Runner& runner = *impl_->loaded.runner;
  if (!impl_->settings.prompt_cache) engine::forget(runner, impl_->conversation);
  Reply reply = engine::generate(runner, impl_->conversation, impl_->model->tokenizer, request.prompt.tokens,
                                 responder, handler);
  impl_->loaded.save_ranking();
  return reply;
}

void Engine::evaluate(const Prompt& prompt, const LogitHandler& on_logits) {
  impl_->check(prompt);
  const std::scoped_lock lock(impl_->turn);
  impl_->load(ignore());
  impl_->check(prompt);
  engine::Runner& runner = *impl_->loaded.runner;
  const int sequence = impl_->conversation.sequence;
  engine::forget(runner, impl_->conversation);

  try {
    for (bool wanted = true; wanted && runner.length(sequence) < std::ssize(prompt.tokens);) {
      runner.read_pass(sequence, prompt.tokens, 0, [&](int position, std::span<float> logits) {
        wanted = wanted && on_logits(position, logits);
      });
    }
  } catch (...) {
    engine::forget(runner, impl_->conversation);
    throw;
  }
}

}  // namespace varve
