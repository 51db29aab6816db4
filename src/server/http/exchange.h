// HTTP as the rest of the server sees it, with no sockets.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace varve::server {

struct HttpRequest {
  std::string method;
  std::string path;                                         ///< Without the query.
  std::map<std::string, std::string, std::less<>> headers;  ///< Names are in lower case.
  std::string body;

  [[nodiscard]] std::optional<std::string_view> header(std::string_view name) const {
    const auto found = headers.find(name);
    if (found == headers.end()) return std::nullopt;
    return found->second;
  }
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
};

/// The way back to one client. No call waits for the network, and calls after a hang-up do nothing.
class Responder {
 public:
  virtual ~Responder() = default;

  /// The whole response. Call either this or `open_stream`, once.
  virtual void send(HttpResponse response) = 0;

  /// Sends the head now. The body is what `write` is given until the handler returns. Whenever nothing has
  /// been written for a while, another thread calls `on_silence`, which may write. It may be called just
  /// after the handler has returned, so it must own what it uses.
  virtual void open_stream(HttpResponse head, std::function<void()> on_silence) = 0;
  virtual void write(std::string_view bytes) = 0;

  /// Fires when the client hangs up or the server begins to stop.
  [[nodiscard]] virtual std::stop_token cancellation() const = 0;
};

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  /// Sees a request before its body is read, and may answer it at once. It must be quick.
  virtual std::optional<HttpResponse> screen(const HttpRequest& head) = 0;

  /// Words a refusal that comes from the transport. `head` holds as much as could be read.
  virtual HttpResponse refuse(const HttpRequest& head, int status, const std::string& message) = 0;

  /// Runs on a thread of its own, so it may wait for the engine.
  virtual void serve(HttpRequest& request, Responder& responder) = 0;
};

}  // namespace varve::server
