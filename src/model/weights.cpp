#include "model/weights.h"

#include <string>
#include <vector>

#include "quant/dequantize.h"
#include "quant/quantize.h"

namespace varve::model {
namespace {

std::string block_prefix(int block) { return "blk." + std::to_string(block) + "."; }

/// Each vector starts on a 256-byte boundary.
std::int64_t padded_values(const BoundVector& vector) { return (vector.tensor->values() + 63) / 64 * 64; }

void bind_hyper_connection(Binder& bind, const Geometry& g, const std::string& stem, bool injects,
                           ReadWeights& w) {
  bind.vector(w.gain, stem + "_norm.weight", g.width, g.streams);
  if (injects) {
    bind.matrices(stem + "_down_inject", g.residual_width(),
                  {{&w.down, stem + "_down", g.mixer_rank}, {&w.inject, stem + "_inject", g.streams}});
  } else {
    bind.matrix(w.down, stem + "_down", g.residual_width(), g.mixer_rank);
  }
  bind.matrix(w.up, stem + "_up", g.mixer_rank, g.residual_width());
}

void bind_delta_net(Binder& bind, const Geometry& g, DeltaNetWeights& w) {
  const DeltaNetShape& shape = g.delta_net;
  bind.matrices("attn_qkv_gate", g.width,
                {{&w.qkv, "attn_qkv", shape.channels()}, {&w.z, "attn_gate", shape.value_width()}});
  bind.matrices("ssm_beta_alpha", g.width,
                {{&w.beta, "ssm_beta", shape.value_heads}, {&w.alpha, "ssm_alpha", shape.value_heads}});
  bind.matrix(w.output, "ssm_out", shape.value_width(), g.width);
  bind.vector(w.conv, "ssm_conv1d.weight", shape.taps, shape.channels());
  bind.vector(w.decay_rate, "ssm_a", shape.value_heads);
  bind.vector(w.alpha_bias, "ssm_dt.bias", shape.value_heads);
  bind.vector(w.gain, "ssm_norm.weight", shape.head_width);
}

void bind_attention(Binder& bind, const Geometry& g, AttentionWeights& w) {
  const AttentionShape& shape = g.attention;
  bind.matrices("attn_qkv", g.width,
                {{&w.query_gate, "attn_q", 2 * shape.query_width()},
                 {&w.key, "attn_k", shape.kv_width()},
                 {&w.value, "attn_v", shape.kv_width()}});
  bind.matrix(w.output, "attn_output", shape.query_width(), g.width);
  bind.vector(w.query_gain, "attn_q_norm.weight", shape.head_width);
  bind.vector(w.key_gain, "attn_k_norm.weight", shape.head_width);
}

void bind_indexer(Binder& bind, const Geometry& g, IndexerWeights& w) {
  bind.matrix(w.query, "indexer.q_proj", g.width, g.indexer.query_width());
  bind.matrix(w.key, "indexer.k_proj", g.width, g.indexer.width);
  bind.vector(w.query_gain, "indexer.q_norm.weight", g.indexer.width);
  bind.vector(w.key_gain, "indexer.k_norm.weight", g.indexer.width);
}

void bind_network(Binder& bind, const std::string& suffix, int width, int hidden, int count,
                  ops::FeedForward& w) {
  bind.matrices("ffn_gate_up" + suffix, width,
                {{&w.gate, "ffn_gate" + suffix, hidden}, {&w.up, "ffn_up" + suffix, hidden}}, count);
  bind.matrix(w.down, "ffn_down" + suffix, hidden, width, count);
}

void bind_feed_forward(Binder& bind, const Geometry& g, FeedForwardWeights& w) {
  const FeedForwardShape& shape = g.feed_forward;
  if (shape.experts == 0) {
    bind_network(bind, "", g.width, shape.shared_width, 1, w.shared);
    return;
  }
  bind.matrix(w.router, "ffn_gate_inp", g.width, shape.experts);
  bind.matrix(w.shared_logit, "ffn_gate_inp_shexp", g.width, 1);
  bind_network(bind, "_exps", g.width, shape.expert_width, shape.experts, w.routed);
  bind_network(bind, "_shexp", g.width, shape.shared_width, 1, w.shared);
}

void bind_layer(Binder& bind, const Geometry& g, LayerKind kind, LayerWeights& w) {
  if (g.has_hyper_connections()) {
    bind_hyper_connection(bind, g, "hc_attn", true, w.mixer_read);
    bind_hyper_connection(bind, g, "hc_ffn", true, w.feed_forward_read);
  } else {
    bind.vector(w.mixer_read.gain, "attn_norm.weight", g.width);
    bind.vector(w.feed_forward_read.gain, "post_attention_norm.weight", g.width);
  }
  if (kind == LayerKind::kDeltaNet) {
    bind_delta_net(bind, g, w.delta_net);
  } else {
    bind_attention(bind, g, w.attention);
  }
  if (kind == LayerKind::kSparseAttention) bind_indexer(bind, g, w.attention.indexer);
  // A file may switch a layer's indexer off and still carry it.
  if (kind == LayerKind::kDenseAttention && g.has_hyper_connections()) bind.ignore("indexer.");
  bind_feed_forward(bind, g, w.feed_forward);
}

/// A file has one table with every head at its offset, or a table for each head.
Table bind_ngram_head(Binder& bind, const NgramShape& shape, int head) {
  const std::int64_t rows = shape.sizes[head];
  const std::int64_t offset = shape.offsets[head];
  const std::string own_stem = "ple_ngram_embd." + std::to_string(head);
  if (bind.has(own_stem)) return bind.table(own_stem, shape.row_width, rows);
  return bind.table("per_layer_token_embd", shape.row_width, offset + rows).slice(offset, rows);
}

void bind_ngrams(Binder& bind, const Geometry& g, NgramWeights& w) {
  const NgramShape& shape = g.ngrams;
  bind.enter("");
  for (int head = 0; head < shape.heads(); ++head) w.heads.push_back(bind_ngram_head(bind, shape, head));
  bind.enter(block_prefix(shape.layer));
  bind.matrix(w.key, "ple_key", shape.width(), g.residual_width());
  bind.matrix(w.value, "ple_value", shape.width(), g.width);
  bind.vector(w.key_gain, "ple_norm_key.weight", g.width, g.streams);
  bind.vector(w.query_gain, "ple_norm_query.weight", g.width, g.streams);
  bind.vector(w.conv_gain, "ple_norm_conv.weight", g.width, g.streams);
  bind.vector(w.conv, "ple_conv1d.weight", shape.taps, g.residual_width());
}

void bind_model(Binder& bind, const Geometry& g, Tensors& w) {
  const int layers = static_cast<int>(g.layers.size());
  w.embedding = bind.table("token_embd", g.width, g.vocabulary);
  w.layers.resize(layers);
  for (int layer = 0; layer < layers; ++layer) {
    bind.enter(block_prefix(layer));
    bind_layer(bind, g, g.layers[layer], w.layers[layer]);
  }
  if (g.ngrams.present()) bind_ngrams(bind, g, w.ngrams);

  bind.enter("");
  if (g.has_hyper_connections()) {
    bind_hyper_connection(bind, g, "output_hc", false, w.head_read);
  } else {
    bind.vector(w.head_read.gain, "output_norm.weight", g.width);
  }
  bind.matrix(w.head, bind.has("output") ? "output" : "token_embd", g.width, g.vocabulary);
  for (int draft = 0; draft < g.draft_layers; ++draft) bind.ignore(block_prefix(layers + draft));
  bind.require_all_known();
}

}  // namespace

Weights::Weights(const gguf::ModelFile& file, const Geometry& geometry, bool hc_q8)
    : file_(&file), binder_(file) {
  bind_model(binder_, geometry, tensors_);
  if (!hc_q8) return;
  for (LayerWeights& layer : tensors_.layers) {
    hold_as_q8(layer.mixer_read);
    hold_as_q8(layer.feed_forward_read);
  }
  hold_as_q8(tensors_.head_read);
}

void Weights::hold_as_q8(ReadWeights& read) {
  for (ops::Matrix* matrix : {&read.down, &read.up}) {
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

std::int64_t Weights::vector_values() const {
  std::int64_t total = 0;
  for (const BoundVector& vector : binder_.bound_vectors()) total += padded_values(vector);
  return total;
}

std::int64_t Weights::bytes() const {
  std::int64_t total = quant::bytes_of(quant::Type::F32, vector_values());
  for (const ops::Matrix* matrix : matrices()) total += matrix->bytes();
  return total;
}

std::vector<ops::FeedForward> Weights::experts() const {
  std::vector<ops::FeedForward> layers;
  for (const LayerWeights& layer : tensors_.layers) {
    if (layer.feed_forward.routed.present()) layers.push_back(layer.feed_forward.routed);
  }
  return layers;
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
                   FunctionRef<void(std::int64_t)> progress) {
  load_vectors(backend);
  quantise(threads);
  std::vector<ops::Matrix*> placed(matrices().begin(), matrices().end());
  for (LayerWeights& layer : tensors_.layers) {
    ops::FeedForward& routed = layer.feed_forward.routed;
    for (ops::Matrix* matrix : {&routed.gate, &routed.up, &routed.down}) {
      if (!with_experts) std::erase(placed, matrix);
    }
  }
  matrix_memory_ = backend.place(placed, [&](std::int64_t done) {
    if (!backend.is_host()) file_->release();
    progress(done);
  });
  if (!backend.is_host()) quantised_.clear();
}

void Weights::load_vectors(ops::Backend& backend) {
  std::vector<float> all(vector_values());
  const std::size_t bytes = std::span(all).size_bytes();
  vector_memory_ = backend.allocate(bytes);
  std::int64_t start = 0;
  for (const BoundVector& vector : binder_.bound_vectors()) {
    const std::span<float> values = std::span(all).subspan(start, vector.tensor->values());
    quant::dequantize(vector.tensor->type, vector.tensor->bytes.data(), values);
    for (float& value : values) value *= vector.scale;
    *vector.place = reinterpret_cast<const float*>(vector_memory_.get()) + start;
    start += padded_values(vector);
  }
  backend.upload(vector_memory_.get(), all.data(), bytes);
  backend.finish();
}

}  // namespace varve::model
