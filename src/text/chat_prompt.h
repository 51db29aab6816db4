#pragma once

#include "text/chat_template.h"
#include "varve/model.h"

namespace varve::text {

/// Puts a chat into the JSON that templates read, and renders it.
Prompt render_chat(const Chat& chat, const ChatTemplate& chat_template);

}  // namespace varve::text
