#include "engine/support/cases.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <random>
#include <stdexcept>

#include "support/fixtures.h"

namespace varve::test {
namespace {

using Json = nlohmann::json;

std::optional<std::filesystem::path> find_fixture(const std::string& name) {
  return name.starts_with("tiny-flash-Q8_0") ? extra_fixture(name) : fixture(name);
}

Logits array_in(const std::string& safetensors, const std::string& name) {
  std::uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, safetensors.data(), sizeof header_bytes);
  const Json entry = Json::parse(safetensors.substr(sizeof header_bytes, header_bytes)).at(name);
  const char* next =
      &safetensors[sizeof header_bytes + header_bytes + entry["data_offsets"][0].get<size_t>()];
  Logits rows(entry["shape"][0].get<size_t>(), std::vector<float>(entry["shape"][1].get<size_t>()));
  for (std::vector<float>& row : rows) {
    std::memcpy(row.data(), next, row.size() * sizeof(float));
    next += row.size() * sizeof(float);
  }
  return rows;
}

}  // namespace

Logits read_array(const std::filesystem::path& safetensors, const std::string& name) {
  return array_in(read_file(safetensors), name);
}

std::vector<Token> Case::fed() const {
  std::vector<Token> tokens = prompt;
  tokens.insert(tokens.end(), greedy.begin(), greedy.end() - 1);
  return tokens;
}

const Case& Cases::named(const std::string& name) const {
  return cases.at(std::ranges::find(cases, name, &Case::name) - cases.begin());
}

std::optional<Cases> read_cases(const std::string& name) {
  const auto path = find_fixture(name + ".cases.json");
  if (!path) return std::nullopt;
  const Json json = Json::parse(read_file(*path));
  const std::string arrays = read_file(find_fixture(json["logits"]).value());
  Cases all{.model = find_fixture(json["model"]).value()};
  for (const Json& entry : json["cases"]) {
    const std::string case_name = entry["name"];
    all.cases.push_back({case_name, entry["prompt_ids"], entry["greedy_ids"], entry["logits_from"],
                         array_in(arrays, case_name + ".logits")});
  }
  return all;
}

std::vector<float> row_errors(const Logits& found, const Logits& expected) {
  if (found.size() < expected.size()) throw std::length_error("rows of logits are missing");
  std::vector<float> errors(expected.size());
  for (std::size_t row = 0; row < expected.size(); ++row) {
    for (std::size_t i = 0; i < expected[row].size(); ++i) {
      const float error = std::abs(found[row].at(i) - expected[row][i]);
      errors[row] = std::max(errors[row], std::isnan(error) ? INFINITY : error);
    }
  }
  return errors;
}

float median(std::vector<float> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

std::vector<Token> random_tokens(int count, int vocabulary, unsigned seed) {
  std::mt19937 generator(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(generator() % vocabulary);
  return tokens;
}

}  // namespace varve::test
