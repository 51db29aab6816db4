#include <format>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/model_impl.h"

namespace varve {
namespace {

text::Thinking template_thinking(Thinking thinking) {
  switch (thinking) {
    case Thinking::kOff:
      return text::Thinking::kOff;
    case Thinking::kLow:
      return text::Thinking::kLow;
    case Thinking::kMedium:
      return text::Thinking::kMedium;
    case Thinking::kHigh:
      return text::Thinking::kHigh;
    case Thinking::kDefault:
      break;
  }
  return text::Thinking::kDefault;
}

}  // namespace

Model::Impl::Impl(const std::filesystem::path& path)
    : file(gguf::ModelFile::open(path)),
      geometry(model::read_geometry(file)),
      weights(file, geometry),
      tokenizer(text::read_vocabulary(file)),
      padding(tokenizer.unused_tokens().begin(), tokenizer.unused_tokens().end()) {
  if (std::cmp_greater(tokenizer.size(), geometry.vocabulary)) {
    throw Error(std::format("{} has {} tokens, but embeddings for only {}", file.name(), tokenizer.size(),
                            geometry.vocabulary),
                "use a published GGUF of this model, or convert it again");
  }
  for (auto row = static_cast<Token>(tokenizer.size()); row < geometry.vocabulary; ++row) {
    padding.push_back(row);
  }
  try {
    chat_template = text::read_chat_template(file, tokenizer);
  } catch (const Error&) {
    chat_template_error = std::current_exception();
  }
}

void Model::Impl::check(std::span<const Token> tokens) const {
  for (std::size_t position = 0; position < tokens.size(); ++position) {
    if (tokens[position] >= 0 && tokens[position] < geometry.vocabulary) continue;
    throw Error(std::format("the token id {} at position {} is out of range: {} has the ids 0 to {}",
                            tokens[position], position, file.name(), geometry.vocabulary - 1),
                "make the ids with this model's tokenizer, as `varve tokenize` does");
  }
}

Model::Model(const std::filesystem::path& path) : impl_(std::make_shared<const Impl>(path)) {}

const std::string& Model::name() const { return impl_->file.name(); }

int Model::vocabulary_size() const { return impl_->geometry.vocabulary; }

int Model::max_context() const { return impl_->geometry.max_context; }

std::vector<Token> Model::tokenize(std::string_view text) const { return impl_->tokenizer.encode(text); }

std::string Model::detokenize(std::span<const Token> tokens) const { return impl_->tokenizer.decode(tokens); }

Prompt Model::prompt(const Chat& chat) const {
  if (!impl_->chat_template) std::rethrow_exception(impl_->chat_template_error);
  text::Json messages = text::Json::array();
  for (const Message& message : chat.messages) {
    text::Json& entry = messages.emplace_back();
    entry["role"] = message.role;
    entry["content"] = message.content;
    if (!message.reasoning.empty()) entry["reasoning_content"] = message.reasoning;
  }
  const text::Prompt rendered =
      impl_->chat_template->render(messages, {.thinking = template_thinking(chat.thinking)});
  return {.tokens = rendered.tokens(impl_->tokenizer), .in_reasoning = rendered.in_reasoning};
}

}  // namespace varve
