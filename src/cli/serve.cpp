#include <iostream>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "server/http/listener.h"
#include "server/service.h"

namespace varve::cli {

int serve(const Arguments& arguments) {
  const auto& flags = arguments.serve;
  if (flags.stdio) return serve_stdio(arguments);
  // Whatever is wrong with the address or the flags comes out before the long load.
  server::Listener listener(flags.host, flags.port, {});
  server::Guard guard(flags.access, listener.is_loopback());
  const Model model(arguments.model, arguments.mmproj);
  Engine engine(model, arguments.settings);
  load(model, engine);

  server::EngineBackend backend(engine);
  const auto log = [](const std::string& line) { std::cerr << line + '\n'; };
  server::Service service(model, backend, std::move(guard), {.max_waiting = flags.queue, .log = log});
  listener.stop_on_signals();
  log("listening on " + listener.url());
  listener.run(service);
  return 0;
}

}  // namespace varve::cli
