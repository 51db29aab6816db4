#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>

namespace varve {

/// XXH3 of 128 bits: the name of some bytes, and their checksum.
using Digest = std::array<unsigned char, 16>;

Digest digest_of(std::span<const std::byte> bytes);
std::string to_hex(const Digest& digest);

}  // namespace varve
