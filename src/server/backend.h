#pragma once

#include "varve/engine.h"

namespace varve::server {

/// What the server needs of an engine. The members mean what Engine's do, and any thread may call them.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual int context() const = 0;
  /// How many calls of `generate` make progress at once. The server queues the rest.
  [[nodiscard]] virtual int slots() const = 0;
  virtual void check(const Request& request) const = 0;
  virtual Reply generate(const Request& request, const EventHandler& on_event) = 0;
};

class EngineBackend final : public Backend {
 public:
  explicit EngineBackend(Engine& engine) : engine_(&engine) {}

  [[nodiscard]] int context() const override { return engine_->context(); }
  [[nodiscard]] int slots() const override { return engine_->parallel(); }
  void check(const Request& request) const override { engine_->check(request); }
  Reply generate(const Request& request, const EventHandler& on_event) override {
    return engine_->generate(request, on_event);
  }

 private:
  Engine* engine_;
};

}  // namespace varve::server
