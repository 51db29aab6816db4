#include "engine/executor/remote/remote_worker.h"

#include "engine/executor/remote/messages.h"
#include "gguf/fingerprint.h"

namespace varve::engine {

class RemoteWorker::RemoteStage final : public Stage {
 public:
  RemoteStage(StageLayout layout, RemoteWorker& worker, int device)
      : Stage(std::move(layout)), worker_(&worker), device_(device) {}

  void finish() override { worker_->finish(); }

  void write_page_table(int sequence, int first, Input device_pages) override {
    send(command::WritePageTable{sequence, first}, {.input = device_pages});
  }
  void upload_page(int device_page, Input host) override {
    send(command::UploadPage{device_page}, {.input = host});
  }
  void download_page(int device_page, Output host) override {
    send(command::DownloadPage{device_page}, {.output = host});
  }
  void upload_slot(int sequence, std::int64_t offset, Input host) override {
    send(command::UploadSlot{sequence, offset}, {.input = host});
  }
  void download_slot(int sequence, std::int64_t offset, Output host) override {
    send(command::DownloadSlot{sequence, offset}, {.output = host});
  }
  void claim_pages(int pages) override { send(command::ClaimPages{pages}); }
  void claim_slots(int lowest_sequence) override { send(command::ClaimSlots{lowest_sequence}); }
  void begin_prefill(const MicroBatch& batch) override { send(command::BeginPrefill{batch}); }
  void upload_chunk(int rows, Input inputs) override { send(command::UploadChunk{rows}, {.input = inputs}); }
  void upload_ngrams(int chunk, int rows, Input ngram_rows) override {
    send(command::UploadNgrams{chunk, rows}, {.input = ngram_rows});
  }
  void run_layer(int chunk, int layer) override { send(command::RunLayer{chunk, layer}); }
  void download_chunk(int chunk, Output next_inputs) override {
    send(command::DownloadChunk{chunk}, {.output = next_inputs});
  }
  void prepare_head(int chunk, int first_row) override { send(command::PrepareHead{chunk, first_row}); }
  void run_head(int chunk, int first_row, int rows, Output logits) override {
    send(command::RunHead{chunk, first_row, rows}, {.output = logits});
  }
  void prefill_mtp(int chunk, int rows, Input mtp_inputs) override {
    send(command::PrefillMtp{chunk, rows}, {.input = mtp_inputs});
  }
  void end_prefill(bool is_complete) override { send(command::EndPrefill{is_complete}); }
  void decode(const model::Network::Task& task, const PoolUsage& usage, Input inputs,
              Output output) override {
    send(command::Decode{task, usage}, {.input = inputs, .output = output});
  }
  void download_logits(int first_row, Output logits) override {
    send(command::DownloadLogits{first_row}, {.output = logits});
  }
  void commit(int sequence, int drafts) override { send(command::Commit{sequence, drafts}); }
  void save_ranking() override { send(command::SaveRanking{}); }

 private:
  void send(const Command& command, command::Buffers host = {}) { worker_->send(device_, command, host); }

  RemoteWorker* worker_;
  int device_;
};

RemoteWorker::~RemoteWorker() { transport_->send_value<WorkerMessage>(message::Leave{}); }

std::vector<DeviceInfo> RemoteWorker::describe_devices(const gguf::ModelFile& file) {
  loaded_ = 0;
  transport_->send_value<WorkerMessage>(message::Describe{gguf::content_identity(file)});
  receive_outcome(*transport_);
  std::vector<DeviceInfo> infos(transport_->receive_value<std::size_t>());
  for (DeviceInfo& info : infos) info = receive_device_info(*transport_);
  return infos;
}

std::unique_ptr<Stage> RemoteWorker::load(StageLayout layout) {
  const model::ModelConfig& part = layout.config;
  transport_->send_value<WorkerMessage>(message::Load{loaded_, part.earlier_layers,
                                                      static_cast<int>(part.layers.size()),
                                                      mtp_identity(part), layout.capacity, layout.placement});
  is_busy_ = true;
  return std::make_unique<RemoteStage>(std::move(layout), *this, loaded_++);
}

void RemoteWorker::send(int device, const Command& command, command::Buffers host) {
  const auto [input, output] = host;
  constexpr std::size_t kMostHeldBytes = 256 << 20;
  // An input may be an earlier command's output.
  if (output_bytes_ > (input.empty() ? kMostHeldBytes : 0)) finish();
  transport_->send_value<WorkerMessage>(message::Run{device, command, input.size(), output.size()});
  if (!input.empty()) transport_->send(input);
  if (!output.empty()) outputs_.push_back(output);
  output_bytes_ += output.size();
  is_busy_ = true;
}

void RemoteWorker::finish() {
  if (!std::exchange(is_busy_, false)) return;
  output_bytes_ = 0;
  const std::vector<Stage::Output> outputs = std::exchange(outputs_, {});
  transport_->send_value<WorkerMessage>(message::Finish{});
  receive_outcome(*transport_);
  for (const Stage::Output output : outputs) transport_->receive(output);
}

std::deque<RemoteWorker>& other_hosts() {
  static std::deque<RemoteWorker> hosts;
  return hosts;
}

}  // namespace varve::engine
