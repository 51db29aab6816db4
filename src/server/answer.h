#pragma once

#include <functional>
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
};

/// Takes an order through the queue and the engine, and sends the reply with the headers of `head`. Returns
/// what became of it, for the log. It throws only while the response can still have a status of its own.
std::string answer(Order order, Workshop& workshop, HttpResponse head, Responder& responder);

}  // namespace varve::server
