#include "model/weights/weights.h"

#include <algorithm>
#include <array>
#include <vector>

#include "ops/f16_scale.h"
#include "quant/dequantize.h"
#include "quant/quantize.h"

namespace varve::model {
namespace {

/// Each vector starts on a 256-byte boundary.
std::int64_t padded_values(const BoundVector& vector) { return (vector.tensor->values() + 63) / 64 * 64; }

std::array<ops::Matrix*, 3> routed_of(LayerWeights& layer) {
  ops::FeedForward& routed = layer.feed_forward.routed;
  return {&routed.gate, &routed.up, &routed.down};
}

}  // namespace

Weights::Weights(const gguf::ModelFile& file, const ModelConfig& config, bool hc_q8)
    : file_(&file), mtp_file_(&mtp_file_of(file, config)), loader_(file), mtp_loader_(*mtp_file_) {
  bind_model(loader_, config, tensors_);
  if (config.mtp) bind_mtp_block(mtp_loader_, config, *config.mtp, tensors_.mtp);
  if (!hc_q8) return;
  for (LayerWeights& layer : tensors_.layers) {
    hold_as_q8(layer.mixer_norm);
    hold_as_q8(layer.feed_forward_norm);
  }
  hold_as_q8(tensors_.head_norm);
}

void Weights::hold_as_q8(PreNormWeights& norm) {
  for (ops::Matrix* matrix : {&norm.down, &norm.up}) {
    if (!matrix->present() || !quant::is_float(matrix->type)) continue;
    quantised_.push_back({matrix, *matrix});
    *matrix = {.type = quant::Type::Q8_0, .rows = matrix->rows, .columns = matrix->columns};
  }
}

void Weights::quantise(ThreadPool& threads) {
  threads.for_each(std::ssize(quantised_), [&](std::int64_t index, int /*thread*/) {
    auto& [matrix, source, blocks] = quantised_[index];
    blocks.resize(matrix->bytes());
    matrix->data = blocks.data();
    std::vector<float> values(source.columns);
    for (int row = 0; row < source.rows; ++row) {
      quant::dequantize(source.type, source.row(row), values);
      quant::quantize_q8_0(values, blocks.data() + row * matrix->row_bytes());
    }
  });
}

std::vector<ops::Matrix*> Weights::all_matrices() const {
  std::vector<ops::Matrix*> all = loader_.bound_matrices();
  std::ranges::copy(mtp_loader_.bound_matrices(), std::back_inserter(all));
  return all;
}

std::vector<BoundVector> Weights::all_vectors() const {
  std::vector<BoundVector> all = loader_.bound_vectors();
  std::ranges::copy(mtp_loader_.bound_vectors(), std::back_inserter(all));
  return all;
}

std::int64_t Weights::vector_values() const {
  std::int64_t total = 0;
  for (const BoundVector& vector : all_vectors()) total += padded_values(vector);
  return total;
}

std::int64_t Weights::bytes() const {
  std::int64_t total = quant::bytes_of(quant::Type::F32, vector_values());
  for (const ops::Matrix* matrix : all_matrices()) total += matrix->bytes();
  return total;
}

std::vector<ops::FeedForward> Weights::experts() const {
  std::vector<ops::FeedForward> layers;
  for (const LayerWeights& layer : tensors_.layers) {
    if (layer.feed_forward.routed.present()) layers.push_back(layer.feed_forward.routed);
  }
  return layers;
}

std::vector<ops::FeedForward> Weights::mtp_experts() const {
  const ops::FeedForward& routed = tensors_.mtp.layer.feed_forward.routed;
  return routed.present() ? std::vector{routed} : std::vector<ops::FeedForward>();
}

std::int64_t Weights::expert_bytes() const {
  std::int64_t total = 0;
  for (const ops::FeedForward& layer : experts()) total += layer.bytes();
  return total;
}

std::int64_t Weights::table_bytes() const {
  std::int64_t total = std::ssize(tensors_.embedding.bytes());
  for (const Table& head : tensors_.ngrams.heads) total += std::ssize(head.bytes());
  return total;
}

std::int64_t Weights::conversion_bytes() const {
  std::int64_t total = 0;
  for (const Quantised& entry : quantised_) total += entry.matrix->bytes() + entry.source.bytes();
  return total;
}

void Weights::load(ops::Backend& backend, ThreadPool& threads, bool with_experts,
                   FunctionRef<bool(const ops::Matrix&)> is_offloaded,
                   FunctionRef<void(std::int64_t)> progress) {
  load_vectors(backend);
  quantise(threads);
  std::vector<ops::Matrix*> placed = all_matrices();
  const auto leave_out = [&](ops::Matrix* matrix) {
    std::erase(placed, matrix);
    if (!backend.is_host() && matrix->present()) matrix->f16_scale = ops::f16_scale_of(*matrix);
  };
  const auto leave_out_experts = [&](LayerWeights& layer) {
    std::ranges::for_each(routed_of(layer), leave_out);
  };
  for (ops::Matrix* matrix : all_matrices()) {
    if (is_offloaded(*matrix)) leave_out(matrix);
  }
  if (!with_experts) std::ranges::for_each(tensors_.layers, leave_out_experts);
  if (!with_experts && !backend.is_host()) leave_out_experts(tensors_.mtp.layer);
  matrix_memory_ = backend.place(placed, [&](std::int64_t done) {
    if (!backend.is_host()) {
      file_->release();
      mtp_file_->release();
    }
    progress(done);
  });
  if (!backend.is_host()) quantised_.clear();
}

void Weights::load_vectors(ops::Backend& backend) {
  std::vector<float> all(vector_values());
  const std::size_t bytes = std::span(all).size_bytes();
  vector_memory_ = backend.allocate(bytes);
  std::int64_t start = 0;
  for (const BoundVector& vector : all_vectors()) {
    const std::span<float> values = std::span(all).subspan(start, vector.tensor->values());
    quant::dequantize(vector.tensor->type, vector.tensor->bytes.data(), values);
    for (float& value : values) value *= vector.scale;
    *vector.target = reinterpret_cast<const float*>(vector_memory_.get()) + start;
    start += padded_values(vector);
  }
  backend.upload(vector_memory_.get(), all.data(), bytes);
  backend.finish();
}

}  // namespace varve::model
