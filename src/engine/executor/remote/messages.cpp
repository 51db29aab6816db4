#include "engine/executor/remote/messages.h"

#include "gguf/fingerprint.h"
#include "varve/error.h"

namespace varve::engine {
namespace {

using Outcome = std::optional<Error::Kind>;

void send_error(Transport& transport, const Error& error) {
  transport.send_value(Outcome(error.kind()));
  transport.send_text(error.cause());
  transport.send_text(error.remedy());
}

template <class M>
auto figures_of(M& info) {
  return std::tie(info.is_host, info.kv_format, info.vram, info.ram, info.is_wsl, info.threads,
                  info.read_bytes_per_second);
}

}  // namespace

void send_outcome(Transport& transport, const std::exception_ptr& error) try {
  if (error) std::rethrow_exception(error);
  transport.send_value(Outcome());
} catch (const Error& known) {
  send_error(transport, known);
} catch (const std::exception& other) {
  send_error(transport, {other.what(), "start the service again", Error::Kind::kDevice});
}

void receive_outcome(Transport& transport) {
  const auto kind = transport.receive_value<Outcome>();
  if (!kind) return;
  const std::string cause = transport.receive_text();
  throw Error("on " + transport.name() + ": " + cause, transport.receive_text(), *kind);
}

void send_device_info(Transport& transport, const DeviceInfo& info) {
  transport.send_text(info.description);
  std::apply([&](const auto&... figure) { (transport.send_value(figure), ...); }, figures_of(info));
}

DeviceInfo receive_device_info(Transport& transport) {
  DeviceInfo info{.description = transport.receive_text() + " of " + transport.name()};
  std::apply([&]<class... T>(T&... figure) { ((figure = transport.receive_value<T>()), ...); },
             figures_of(info));
  return info;
}

std::optional<Digest> mtp_identity(const model::ModelConfig& config) {
  if (!config.mtp) return std::nullopt;
  return config.mtp->file ? gguf::content_identity(*config.mtp->file) : Digest();
}

}  // namespace varve::engine
