#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/exchange.h"

namespace varve::server {

/// Who may use the server.
struct Access {
  std::optional<std::string> key;
  bool keyless = false;              ///< Whether an address that other machines reach may go without a key.
  std::vector<std::string> origins;  ///< Web pages, besides this machine's, that may call in. "*" is all.
  std::vector<std::string> hosts;    ///< Further names that a server without a key answers to.
};

/// Keeps out strangers, and the web pages that a user of this machine happens to visit.
class Guard {
 public:
  /// Throws if `access` would leave the server open by accident.
  Guard(Access access, bool is_loopback);

  /// Throws a 403 for a foreign Host or Origin.
  void check_source(const HttpRequest& request) const;
  /// Throws a 401 unless the request has the key, or none is set.
  void check_key(const HttpRequest& request) const;

  /// Lets a browser show the response to the page that asked, if that page is allowed.
  void add_cors_headers(const HttpRequest& request, HttpResponse& response) const;

 private:
  [[nodiscard]] bool allows_host(const HttpRequest& request) const;
  [[nodiscard]] bool allows_origin(const HttpRequest& request) const;

  Access access_;
  bool is_loopback_;
};

}  // namespace varve::server
