// The fixtures' prompts, and what transformers made of them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "varve/model.h"

namespace varve::test {

using Logits = std::vector<std::vector<float>>;

struct Case {
  std::string name;
  std::vector<Token> prompt;
  std::vector<Token> greedy;
  int logits_from = 0;
  Logits logits;  ///< From position `logits_from` of `fed()`, for as far as they were stored.

  /// The prompt, and all of the continuation that the model reads.
  [[nodiscard]] std::vector<Token> fed() const;
};

struct Cases {
  std::filesystem::path model;
  std::vector<Case> cases;

  [[nodiscard]] const Case& named(const std::string& name) const;
};

/// From NAME.cases.json, among the fixtures or the extra ones.
std::optional<Cases> read_cases(const std::string& name);

Logits read_array(const std::filesystem::path& safetensors, const std::string& name);

/// For each expected row, the largest difference. A NaN counts as infinite.
std::vector<float> row_errors(const Logits& found, const Logits& expected);
float median(std::vector<float> values);

std::vector<Token> random_tokens(int count, int vocabulary, unsigned seed);

}  // namespace varve::test
