#include "server/base64.h"

#include <boost/beast/core/detail/base64.hpp>

namespace varve::server {

std::optional<std::string> from_base64(std::string_view text) {
  namespace base64 = boost::beast::detail::base64;
  std::string digits;
  digits.reserve(text.size());
  for (const char digit : text.substr(0, text.find_last_not_of("= \r\n") + 1)) {
    if (digit != ' ' && digit != '\r' && digit != '\n')
      digits += digit == '-' ? '+' : digit == '_' ? '/' : digit;
  }
  std::string bytes(base64::decoded_size(digits.size() + 3), 0);
  const auto [written, read] = base64::decode(bytes.data(), digits.data(), digits.size());
  if (read != digits.size()) return std::nullopt;
  bytes.resize(written);
  return bytes;
}

}  // namespace varve::server
