#pragma once

#include "text/chat_template.h"
#include "varve/model.h"

namespace varve::text {

/// Puts a chat into the JSON that templates read, renders it and tokenizes it. This is Model::prompt.
varve::Prompt chat_prompt(const Chat& chat, const ChatTemplate& chat_template, const Tokenizer& tokenizer);

}  // namespace varve::text
