// The median logit error of llama.cpp v0.9.0 against transformers, on the same files with its default
// settings, over every position of their cases.
#pragma once

namespace varve::test {

constexpr float kTinyFlashQ4Bound = 0.16F;
constexpr float kTinyFlashQ8Bound = 0.13F;
constexpr float kMicroMergedBound = 0.12F;
constexpr float kMicroMoeBound = 0.17F;

/// For models that it was not measured on.
constexpr float kOtherModelBound = kTinyFlashQ4Bound;

/// On the relative error of an image's embeddings, after 11 products in a row: three of them with inputs in
/// int8, or all with inputs in f16.
constexpr double kInt8TowerBound = 0.02;
constexpr double kF16TowerBound = 0.003;

}  // namespace varve::test
