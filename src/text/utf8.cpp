#include "text/utf8.h"

#include <utf8proc.h>

#include <array>
#include <bit>
#include <format>
#include <span>

#include "varve/error.h"

namespace varve::text {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

struct Sequence {
  std::size_t length = 1;  ///< The character's bytes, or as many as could begin one; at least 1.
  bool valid = false;
  bool cut_off = false;
};

// The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
Sequence first_sequence(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0xC2 || lead > 0xF4) return {.valid = lead < 0x80};
  unsigned low = 0x80;
  unsigned high = 0xBF;
  if (lead == 0xE0) low = 0xA0;
  if (lead == 0xF0) low = 0x90;
  if (lead == 0xED) high = 0x9F;
  if (lead == 0xF4) high = 0x8F;
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  for (std::size_t i = 1; i < length; ++i) {
    if (i == text.size()) return {.length = i, .cut_off = true};
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < low || byte > high) return {.length = i};
    low = 0x80;
    high = 0xBF;
  }
  return {.length = length, .valid = true};
}

}  // namespace

std::string Utf8Streamer::push(std::string_view bytes) {
  held_ += bytes;
  std::string text;
  std::string_view rest = held_;
  while (!rest.empty()) {
    const Sequence sequence = first_sequence(rest);
    if (sequence.cut_off) break;
    text += sequence.valid ? rest.substr(0, sequence.length) : kReplacement;
    rest.remove_prefix(sequence.length);
  }
  held_.erase(0, held_.size() - rest.size());
  return text;
}

std::string Utf8Streamer::finish() {
  std::string text(held_.empty() ? "" : kReplacement);
  held_.clear();
  return text;
}

std::size_t find_invalid_utf8(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    if (static_cast<unsigned char>(text[at]) < 0x80) {
      ++at;
      continue;
    }
    const Sequence sequence = first_sequence(text.substr(at));
    if (!sequence.valid) return at;
    at += sequence.length;
  }
  return std::string_view::npos;
}

void require_utf8(std::string_view text, std::string_view what) {
  const std::size_t at = find_invalid_utf8(text);
  if (at == std::string_view::npos) return;
  throw Error(std::format("{} is not UTF-8: the byte 0x{:02X} at offset {} begins no valid character", what,
                          static_cast<unsigned char>(text[at]), at),
              "convert it to UTF-8, for example with iconv");
}

char32_t next_character(std::string_view text, std::size_t& position) {
  const auto lead = static_cast<unsigned char>(text[position++]);
  if (lead < 0x80) return lead;
  char32_t character = lead & (0x7FU >> static_cast<unsigned>(std::countl_one(lead)));
  while (position < text.size() && is_continuation(text[position])) {
    character = character << 6U | (static_cast<unsigned char>(text[position++]) & 0x3FU);
  }
  return character;
}

char32_t previous_character(std::string_view text, std::size_t& position) {
  --position;
  while (position > 0 && is_continuation(text[position])) --position;
  std::size_t start = position;
  return next_character(text, start);
}

void append_character(std::string& text, char32_t character) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), bytes.data());
  for (const utf8proc_uint8_t byte : std::span(bytes).first(length)) text += static_cast<char>(byte);
}

}  // namespace varve::text
