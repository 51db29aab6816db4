#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "engine/device/device.h"
#include "engine/executor/stage.h"
#include "engine/offload/dense_offloader.h"
#include "engine/offload/mtp_offloader.h"
#include "engine/offload/ranking_file.h"
#include "model/vision/tower.h"

namespace varve::engine {

/// A stage on a device of this process.
class LocalStage final : public Stage {
 public:
  /// Loads the stage. The file and the device outlive it. An expert cache keeps its ranking in
  /// `ranking_folder`, unless that is empty. `progress` gets the bytes loaded so far, and may throw to stop.
  LocalStage(const gguf::ModelFile& file, StageLayout planned, Device& device,
             const std::filesystem::path& ranking_folder, FunctionRef<void(std::int64_t)> progress);

  /// What the user should be told about the load.
  std::vector<std::string> notes;

  void finish() override { backend().finish(); }

  void write_page_table(int sequence, int first, Input device_pages) override;
  void upload_page(int device_page, Input host) override;
  void download_page(int device_page, Output host) override;
  void upload_slot(int sequence, std::int64_t offset, Input host) override;
  void download_slot(int sequence, std::int64_t offset, Output host) override;
  void claim_pages(int pages) override;
  void claim_slots(int lowest_sequence) override;

  void begin_prefill(const MicroBatch& batch) override;
  void upload_chunk(int rows, Input inputs) override;
  void upload_ngrams(int chunk, int rows, Input ngram_rows) override;
  void run_layer(int chunk, int layer) override;
  void download_chunk(int chunk, Output next_inputs) override;
  void prepare_head(int chunk, int first_row) override;
  void run_head(int chunk, int first_row, int rows, Output logits) override;
  void prefill_mtp(int chunk, int rows, Input mtp_inputs) override;
  void end_prefill(bool is_complete) override;

  void decode(const model::Network::Task& task, const PoolUsage& usage, Input inputs,
              Output output) override {
    decode(task, usage, inputs, output, [] {});
  }
  /// The same for the first stage, whose inputs still lack their n-gram rows.
  void decode(const model::Network::Task& task, const PoolUsage& usage, Input inputs, Output output,
              FunctionRef<void()> write_ngrams);
  void download_logits(int first_row, Output logits) override;
  void commit(int sequence, int drafts) override { network_.commit(sequence, drafts); }
  void save_ranking() override;

  /// Waits for the work that a failed step may have left on the CPU's threads.
  void await_cpu();

  /// Starts the vision tower on an image. It borrows the prefill workspace until `end_prefill`.
  model::VisionTower::Encoding begin_image(const PoolUsage& usage, const image::Pixels& pixels);

  [[nodiscard]] ops::Backend& backend() const { return *device_->backend; }
  [[nodiscard]] ThreadPool& threads() const { return *device_->threads; }
  model::Network& network() { return network_; }
  /// Returns null unless the experts are offloaded, with an expert cache.
  Offloader* offloader() { return dynamic_cast<Offloader*>(experts_.get()); }

 private:
  struct Prefill {
    model::Workspace workspace;
    std::vector<model::Forward> chunks;
  };

  void load_experts(const gguf::ModelFile& file, const std::filesystem::path& ranking_folder,
                    FunctionRef<void(std::int64_t)> progress);
  void keep_ranking(RankingFile file, Ranking& ranking);
  void load_sublayers(const gguf::ModelFile& file, FunctionRef<void(std::int64_t)> progress);
  std::byte* borrow_workspace(const PoolUsage& usage, std::int64_t bytes, int rows);
  void upload(void* device, Input host) const { backend().upload(device, host.data(), host.size()); }
  void download(Output host, const void* device) const {
    backend().download(host.data(), device, host.size());
  }
  [[nodiscard]] const model::Activations& activations_of(int chunk) const;
  model::Forward& forward_of(int chunk);

  Device* device_;
  ops::Buffer pool_;
  std::unique_ptr<model::ExpertSource> experts_;
  std::unique_ptr<MtpOffloader> mtp_;      ///< It is null unless the MTP block's experts are offloaded.
  std::unique_ptr<DenseOffloader> dense_;  ///< It is null unless sublayers are offloaded.
  model::Network network_;
  std::optional<model::VisionTower> tower_;
  std::vector<std::pair<RankingFile, Ranking*>> rankings_;
  std::optional<Prefill> prefill_;
};

}  // namespace varve::engine
