#pragma once

#include <mutex>
#include <string>

#include "server/backend.h"
#include "server/dialects/dialect.h"
#include "server/http/exchange.h"
#include "server/metrics.h"
#include "server/queue.h"

namespace varve::server {

/// What all requests share.
struct Workshop {
  Workshop(const Model& opened, Backend& engine, int max_waiting)
      : model(opened), backend(&engine), queue(engine.slots(), max_waiting) {}

  Model model;
  Backend* backend;
  Queue queue;
  Metrics metrics;
  /// Held while a large body becomes tokens, which can take twenty times its size in memory.
  std::mutex large_body;
};

/// Takes an order through the queue and the engine, and sends the reply with the headers of `head`. Returns
/// what became of it, for the log. It throws only while the response can still have a status of its own.
/// `large_body` is let go, if it is held, once the prompts are made.
std::string answer(Order order, Workshop& workshop, HttpResponse head, Responder& responder,
                   std::unique_lock<std::mutex> large_body);

}  // namespace varve::server
