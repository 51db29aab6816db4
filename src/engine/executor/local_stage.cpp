#include "engine/executor/local_stage.h"

#include <format>

#include "engine/offload/mapped_experts.h"

namespace varve::engine {
namespace {

std::unique_ptr<model::ExpertSource> expert_source(const gguf::ModelFile& file, const StageLayout& layout,
                                                   Device& device, std::byte* pool) {
  const Placement& placement = layout.placement;
  if (placement.home == Placement::Home::kDevice) return nullptr;
  if (placement.home == Placement::Home::kMapped)
    return std::make_unique<MappedExperts>(file, *device.backend, placement.layers_in_ram);
  return std::make_unique<Offloader>(file, model::Weights(file, layout.config).experts(), layout.experts.used,
                                     layout.capacity, placement, device, pool, layout.footprint);
}

std::unique_ptr<MtpOffloader> mtp_offloader(const gguf::ModelFile& file, const StageLayout& layout,
                                            Device& device) {
  if (!layout.caches_experts() || layout.mtp_experts.keys() == 0) return nullptr;
  return std::make_unique<MtpOffloader>(file, layout.config, layout.mtp_experts, layout.capacity,
                                        layout.placement, device);
}

}  // namespace

// All of the GPU's memory is taken first, so that no other program gets it during the long read of the
// experts.
LocalStage::LocalStage(const gguf::ModelFile& file, StageLayout planned, Device& device,
                       const std::filesystem::path& ranking_folder, FunctionRef<void(std::int64_t)> progress)
    : Stage(std::move(planned)),
      device_(&device),
      pool_(backend().allocate(
          std::max(layout().placement.pool_bytes, layout().slot_start(layout().capacity.sequences)))),
      experts_(expert_source(file, layout(), device, pool_.get())),
      mtp_(mtp_offloader(file, layout(), device)),
      dense_(layout().placement.sublayers.offloaded == 0
                 ? nullptr
                 : std::make_unique<DenseOffloader>(file, layout().config, layout().capacity,
                                                    layout().placement, device)),
      network_(file, layout().config, layout().capacity, backend(), threads(),
               {pool_.get(), pool_.get() + layout().first_slot, experts_.get(),
                mtp_ ? &mtp_->offloader() : nullptr, dense_.get()},
               progress) {
  if (const auto& shape = layout().config.tower) tower_.emplace(*shape, backend(), threads());
  if (offloader() != nullptr) load_experts(file, ranking_folder, progress);
  if (dense_) load_sublayers(file, progress);
}

void LocalStage::load_sublayers(const gguf::ModelFile& file, FunctionRef<void(std::int64_t)> progress) {
  const model::Weights weights(file, layout().config);
  const auto& sublayers = layout().placement.sublayers;
  const std::int64_t on_gpu =
      weights.bytes() - SublayerSizes::of(sublayers_of(weights.tensors())).total_bytes(sublayers.offloaded);
  dense_->load([&](std::int64_t done) { progress(on_gpu + done); });
  if (dense_->pinned_sublayers() < sublayers.in_ram)
    notes.emplace_back("the system did not pin all the weights that are in RAM, so prefill is slower");
}

void LocalStage::keep_ranking(RankingFile file, Ranking& ranking) {
  if (const auto problem = file.load(ranking)) notes.push_back(*problem);
  rankings_.emplace_back(std::move(file), &ranking);
}

void LocalStage::load_experts(const gguf::ModelFile& file, const std::filesystem::path& ranking_folder,
                              FunctionRef<void(std::int64_t)> progress) {
  const model::ModelConfig& config = layout().config;
  if (!ranking_folder.empty()) {
    const bool is_whole = config.is_first() && config.is_last();
    keep_ranking({ranking_folder, file,
                  is_whole ? "" : std::format("-{}-{}", config.earlier_layers, config.layers.size())},
                 offloader()->ranking());
    if (mtp_)
      keep_ranking({ranking_folder, model::mtp_file_of(file, config), "-mtp"}, mtp_->offloader().ranking());
  }
  const model::Weights weights(file, config, layout().capacity.hc_q8);
  const std::int64_t dense_bytes = weights.bytes() - weights.expert_bytes();
  // The MTP block comes first, so that it is pinned where the system limits that.
  if (mtp_)
    mtp_->offloader().load(
        [&](std::int64_t done) { progress(dense_bytes - weights.mtp_expert_bytes() + done); });
  offloader()->load([&](std::int64_t done) { progress(dense_bytes + done); });
  if (const int pinned = offloader()->store().pinned_layers(); pinned < layout().placement.layers_in_ram) {
    notes.push_back(std::format(
        "the system pinned the experts of only {} layers of {}, so the others reach the GPU more slowly",
        pinned, layout().placement.layers_in_ram));
  }
}

/// The loan lasts until `end_prefill`. Meanwhile `rows` rows go through the experts.
std::byte* LocalStage::borrow_workspace(const PoolUsage& usage, std::int64_t bytes, int rows) {
  const std::int64_t start = layout().slot_start(usage.lowest_sequence) - bytes;
  await_cpu();
  if (offloader() != nullptr) offloader()->begin_prefill(rows, layout().pages_end(usage.pages), start);
  return pool_.get() + start;
}

model::VisionTower::Encoding LocalStage::begin_image(const PoolUsage& usage, const image::Pixels& pixels) {
  const model::TowerShape& shape = layout().config.tower.value();
  const int tokens = shape.patches_in(pixels.size.area()) / model::TowerShape::kTokenPatches;
  return {tower_.value(), pixels,
          borrow_workspace(usage, model::VisionTower::workspace_bytes(shape, tokens), 0)};
}

void LocalStage::write_page_table(int sequence, int first, Input device_pages) {
  upload(network_.state().page_table(sequence) + first, device_pages);
}

void LocalStage::upload_page(int device_page, Input host) {
  upload(pool_.get() + layout().pages_end(device_page), host);
}

void LocalStage::download_page(int device_page, Output host) {
  download(host, pool_.get() + layout().pages_end(device_page));
}

void LocalStage::upload_slot(int sequence, std::int64_t offset, Input host) {
  upload(network_.state().slot(sequence) + offset, host);
}

void LocalStage::download_slot(int sequence, std::int64_t offset, Output host) {
  download(host, network_.state().slot(sequence) + offset);
}

void LocalStage::claim_pages(int pages) {
  if (offloader() != nullptr) offloader()->lend_below(layout().pages_end(pages));
}

void LocalStage::claim_slots(int lowest_sequence) {
  if (offloader() != nullptr) offloader()->lend_above(layout().slot_start(lowest_sequence));
}

void LocalStage::begin_prefill(const MicroBatch& batch) {
  const model::ModelConfig& config = layout().config;
  const std::int64_t bytes = model::Workspace(config, batch.shape, nullptr).bytes;
  std::byte* const memory = borrow_workspace(batch.usage, bytes + layout().sublayer_buffer_bytes, batch.rows);
  prefill_.emplace(Prefill{{config, batch.shape, memory}});
  if (dense_) dense_->begin_prefill(memory + bytes);
}

const model::Activations& LocalStage::activations_of(int chunk) const {
  return prefill_.value().workspace.chunks.at(chunk);
}

/// A decode step may have taken the scratch memory back, so this lends it again.
model::Forward& LocalStage::forward_of(int chunk) {
  Prefill& prefill = prefill_.value();
  backend().lend_scratch(prefill.workspace.scratch);
  return prefill.chunks.at(chunk);
}

void LocalStage::upload_chunk(int rows, Input inputs) {
  std::vector<model::Forward>& chunks = prefill_.value().chunks;
  const model::Activations& activations = activations_of(static_cast<int>(chunks.size()));
  chunks.push_back(
      network_.forward(activations, {.kind = ops::RowKind::kPrefill,
                                     .size = rows,
                                     .first = *reinterpret_cast<const ops::Row*>(inputs.data())}));
  const model::ModelConfig& config = layout().config;
  if (!config.is_first()) return upload(activations.inputs, inputs);
  // The device copies an embedding to its streams far more quickly than the host would.
  const std::size_t embedding_bytes = sizeof(float) * rows * config.hidden_size;
  upload(activations.inputs, inputs.first(inputs.size() - embedding_bytes));
  upload(activations.block_output, inputs.last(embedding_bytes));
  chunks.back().fill_streams();
}

void LocalStage::upload_ngrams(int chunk, int rows, Input ngram_rows) {
  upload(model::Inputs(layout().config, rows, activations_of(chunk).inputs).ngram_rows, ngram_rows);
}

/// The flush lets the device start while the host turns to another stage, or to the n-gram rows.
void LocalStage::run_layer(int chunk, int layer) {
  if (dense_) dense_->stream_layer(layer);
  forward_of(chunk).run_layer(layer);
  backend().flush();
}

void LocalStage::download_chunk(int chunk, Output next_inputs) {
  forward_of(chunk).download_stage_output(next_inputs.data());
}

void LocalStage::prepare_head(int chunk, int first_row) { forward_of(chunk).prepare_head_input(first_row); }

void LocalStage::run_head(int chunk, int first_row, int rows, Output logits) {
  forward_of(chunk).run_head(first_row, rows);
  download(logits, activations_of(chunk).logits);
}

void LocalStage::prefill_mtp(int chunk, int rows, Input mtp_inputs) {
  model::Forward& forward = forward_of(chunk);
  forward.save_hidden_states(rows - 1);
  if (rows == 1) return;
  const model::Activations& activations = activations_of(chunk);
  upload(activations.inputs, mtp_inputs.first(sizeof(ops::Row)));
  model::upload_mtp_embeddings(backend(), layout().config, rows, mtp_inputs.data(), activations);
  forward.run_mtp_attention(rows - 1);
}

void LocalStage::end_prefill(bool is_complete) {
  prefill_.reset();
  if (dense_) dense_->end_prefill();
  if (offloader() != nullptr) offloader()->end_prefill(is_complete);
}

void LocalStage::decode(const model::Network::Task& task, const PoolUsage& usage, Input inputs, Output output,
                        FunctionRef<void()> write_ngrams) {
  if (offloader() == nullptr) return network_.decode(task, inputs.data(), output.data(), write_ngrams);
  // Once the step has begun, the CPU's experts have the threads.
  write_ngrams();
  const auto launch = [&] { network_.decode(task, inputs.data(), output.data(), [] {}); };
  await_cpu();
  if (mtp_ && task.work == model::Network::Work::kMtpLogits)
    return mtp_->serve_step(task.rows - task.kv_rows, launch);
  if (task.work != model::Network::Work::kModel) return launch();
  offloader()->serve_step(task.rows, layout().pages_end(usage.pages),
                          layout().slot_start(usage.lowest_sequence), launch);
}

void LocalStage::await_cpu() {
  if (mtp_) mtp_->offloader().await_cpu();
  if (offloader() != nullptr) offloader()->await_cpu();
}

void LocalStage::download_logits(int first_row, Output logits) {
  download(logits, network_.decode_logits(first_row));
}

void LocalStage::save_ranking() {
  for (const auto& [file, ranking] : rankings_) file.save(*ranking);
}

}  // namespace varve::engine
