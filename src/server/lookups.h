// The routes that need the model's text alone, and so never queue.
#pragma once

#include <string_view>

#include "server/json.h"
#include "varve/model.h"

namespace varve::server {

Json tokenize(const Field& body, const Model& model);
Json detokenize(const Field& body, const Model& model);
Json apply_template(const Field& body, const Model& model);
Json count_tokens(const Field& body, const Model& model);

/// One object has the members of both OpenAI's and Anthropic's. Without `name`, it has that of the file.
Json describe_model(const Model& model, int context, std::string_view name = {});
Json list_models(const Model& model, int context);

}  // namespace varve::server
