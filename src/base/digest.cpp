#include "base/digest.h"

#include <algorithm>
#include <boost/hash2/xxh3.hpp>
#include <format>

namespace varve {

Digest digest_of(std::span<const std::byte> bytes) {
  boost::hash2::xxh3_128 hash;
  hash.update(bytes.data(), bytes.size());
  Digest digest;
  std::ranges::copy(hash.result(), digest.begin());
  return digest;
}

std::string to_hex(const Digest& digest) {
  std::string text;
  for (const unsigned char byte : digest) text += std::format("{:02x}", byte);
  return text;
}

}  // namespace varve
