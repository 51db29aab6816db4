// A message's content, in any dialect's spelling.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/json.h"
#include "varve/model.h"

namespace varve::server {

enum class Speaker : std::uint8_t { kPerson, kTool };

/// A string, or a list of typed parts. An image joins the chat's, and leaves its mark in the text. A person's
/// file or sound is refused. A tool's is replaced with a note, since no one chose to send it and the session
/// could not go on.
std::string read_content(const Field& content, Chat& chat, Speaker speaker = Speaker::kPerson);
std::string read_part(const Field& part, Chat& chat, Speaker speaker = Speaker::kPerson);

/// Joins parts with a blank line, but for an image, which the templates set close to its neighbours.
void append_part(std::string& text, std::string_view part);

}  // namespace varve::server
