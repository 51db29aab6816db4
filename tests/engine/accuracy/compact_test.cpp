// What the compact formats cost in accuracy. The figures in docs/performance.md are what these tests print.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <map>

#include "engine/accuracy/bounds.h"
#include "engine/support/loaded_model.h"
#include "gpu/backend.h"
#include "quant/dequantize.h"
#include "support/fixtures.h"
#include "support/gguf_writer.h"

namespace varve::test {
namespace {

using ops::KvFormat;

std::vector<double> log_probabilities(const std::vector<float>& logits) {
  const double peak = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - peak);
  std::vector<double> result(logits.begin(), logits.end());
  for (double& value : result) value -= peak + std::log(total);
  return result;
}

/// The mean over positions of KL(expected || actual).
double divergence(const Logits& actual, const Logits& expected) {
  double sum = 0;
  for (std::size_t row = 0; row < expected.size(); ++row) {
    const std::vector<double> p = log_probabilities(expected[row]);
    const std::vector<double> q = log_probabilities(actual[row]);
    for (std::size_t i = 0; i < p.size(); ++i) sum += std::exp(p[i]) * (p[i] - q[i]);
  }
  return sum / static_cast<double>(expected.size());
}

std::string with_float_hyper_connections() {
  const gguf::ModelFile file = gguf::ModelFile::open(fixture("tiny-flash-Q4.gguf"));
  GgufWriter writer(file);
  for (const gguf::Tensor& tensor : file.tensors()) {
    if (tensor.name.find("hc_") == std::string::npos) continue;
    std::vector<float> values(tensor.values());
    quant::dequantize(tensor.type, tensor.bytes.data(), values);
    GgufWriter::Tensor& copy = writer.tensor(tensor.name);
    copy.type = quant::Type::F32;
    copy.data.assign(reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes());
  }
  return writer.bytes();
}

class Compact : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "cpu" && gpu::cards().empty()) GTEST_SKIP() << "there is no card";
  }

  static engine::Device open() { return engine::open_device(engine::DeviceChoice::parse(GetParam()), 0); }

  /// The trained model's answers to its cases, which must all stay the greedy ones if `exact`.
  static Logits answers(KvFormat format, bool exact) {
    LoadedModel model(fixture("tiny-flash-Q4.gguf"), open(),
                      {.context = 1024, .chunk = 512, .kv_format = format});
    const std::optional<Cases> trained = read_cases("tiny-flash-Q4");
    Logits all;
    for (const Case& chat : trained.value().cases) {
      const Logits logits =
          model.run(chat.fed(), chat.prompt.size(), static_cast<int>(chat.prompt.size()) - 1);
      for (std::size_t i = 0; exact && i < chat.greedy.size(); ++i) {
        EXPECT_EQ(std::ranges::max_element(logits[i]) - logits[i].begin(), chat.greedy[i]) << chat.name;
      }
      all.insert(all.end(), logits.begin(), logits.end());
    }
    return all;
  }

  /// Half of the positions come from a prompt, and half are generated.
  static Logits random_text(const std::filesystem::path& path, int size, model::Capacity capacity) {
    capacity.context = capacity.chunk = size;
    LoadedModel model(path, open(), capacity);
    return model.run(random_tokens(size, model.vocabulary(), 1), size - 32, size - 64);
  }

  static void report(const std::string& name, const Logits& actual, const Logits& expected) {
    std::cout << name << ": KL divergence " << divergence(actual, expected) << ", median logit error "
              << median(row_errors(actual, expected)) << ", over " << expected.size() << " positions\n";
  }

  static std::map<std::string, KvFormat> formats() {
    return {{"int8", KvFormat::kInt8}, {"k8v4", KvFormat::kK8V4}, {"q4", KvFormat::kQ4}};
  }
};

TEST_P(Compact, KvFormatsKeepTheTrainedModelsAnswers) {
  const Logits expected = answers(KvFormat::kF16, true);
  for (const auto& [name, format] : formats()) {
    const Logits actual = answers(format, format != KvFormat::kQ4);
    report(name, actual, expected);
    EXPECT_GT(divergence(actual, expected), 0);
    EXPECT_LT(divergence(actual, expected), 0.01);
  }
}

TEST_P(Compact, HyperConnectionsInQ8AreSmallerAndClose) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.write("model.gguf", with_float_hyper_connections());
  const gguf::ModelFile file = gguf::ModelFile::open(path);
  const model::Geometry geometry = model::read_geometry(file);
  const model::Weights held(file, geometry, true);
  EXPECT_LT(held.bytes(), model::Weights(file, geometry).bytes());
  EXPECT_EQ(held.tensors().layers[0].mixer_read.down.type, quant::Type::Q8_0);

  const Logits expected = random_text(path, 96, {});
  const Logits actual = random_text(path, 96, {.hc_q8 = true});
  report("--hc-q8", actual, expected);
  EXPECT_NE(actual, expected);
  EXPECT_LE(median(row_errors(actual, expected)), kOtherModelBound);
}

TEST_P(Compact, OnANamedModel) {
  const char* const path = std::getenv("VARVE_TEST_MODEL");
  if (path == nullptr) GTEST_SKIP() << "set VARVE_TEST_MODEL to a GGUF file";
  constexpr int kTokens = 4096;
  const Logits expected = random_text(path, kTokens, {});
  for (const auto& [name, format] : formats())
    report(name, random_text(path, kTokens, {.kv_format = format}), expected);
  const Logits actual = random_text(path, kTokens, {.hc_q8 = true});
  report("--hc-q8", actual, expected);
  EXPECT_LT(divergence(actual, expected), 0.01);
}

INSTANTIATE_TEST_SUITE_P(Devices, Compact,
                         testing::Values("cpu", gpu::runtime_name() == "hip" ? "hip" : "cuda"),
                         [](const testing::TestParamInfo<std::string>& test) { return test.param; });

}  // namespace
}  // namespace varve::test
