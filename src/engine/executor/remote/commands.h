// The calls of Stage as plain values, so that they can travel to another host. Each applies itself to the
// stage there, with the call's host memory as its input and output.
#pragma once

#include <cstdint>
#include <variant>

#include "engine/executor/stage.h"

namespace varve::engine {
namespace command {

struct Buffers {
  Stage::Input input;
  Stage::Output output;
};

struct WritePageTable {
  int sequence;
  int first;
  void apply(Stage& stage, Buffers host) const { stage.write_page_table(sequence, first, host.input); }
};

struct UploadPage {
  int device_page;
  void apply(Stage& stage, Buffers host) const { stage.upload_page(device_page, host.input); }
};

struct DownloadPage {
  int device_page;
  void apply(Stage& stage, Buffers host) const { stage.download_page(device_page, host.output); }
};

struct UploadSlot {
  int sequence;
  std::int64_t offset;
  void apply(Stage& stage, Buffers host) const { stage.upload_slot(sequence, offset, host.input); }
};

struct DownloadSlot {
  int sequence;
  std::int64_t offset;
  void apply(Stage& stage, Buffers host) const { stage.download_slot(sequence, offset, host.output); }
};

struct ClaimPages {
  int pages;
  void apply(Stage& stage, Buffers /*host*/) const { stage.claim_pages(pages); }
};

struct ClaimSlots {
  int lowest_sequence;
  void apply(Stage& stage, Buffers /*host*/) const { stage.claim_slots(lowest_sequence); }
};

struct BeginPrefill {
  MicroBatch batch;
  void apply(Stage& stage, Buffers /*host*/) const { stage.begin_prefill(batch); }
};

struct UploadChunk {
  int rows;
  void apply(Stage& stage, Buffers host) const { stage.upload_chunk(rows, host.input); }
};

struct UploadNgrams {
  int chunk;
  int rows;
  void apply(Stage& stage, Buffers host) const { stage.upload_ngrams(chunk, rows, host.input); }
};

struct RunLayer {
  int chunk;
  int layer;
  void apply(Stage& stage, Buffers /*host*/) const { stage.run_layer(chunk, layer); }
};

struct DownloadChunk {
  int chunk;
  void apply(Stage& stage, Buffers host) const { stage.download_chunk(chunk, host.output); }
};

struct PrepareHead {
  int chunk;
  int first_row;
  void apply(Stage& stage, Buffers /*host*/) const { stage.prepare_head(chunk, first_row); }
};

struct RunHead {
  int chunk;
  int first_row;
  int rows;
  void apply(Stage& stage, Buffers host) const { stage.run_head(chunk, first_row, rows, host.output); }
};

struct PrefillMtp {
  int chunk;
  int rows;
  void apply(Stage& stage, Buffers host) const { stage.prefill_mtp(chunk, rows, host.input); }
};

struct EndPrefill {
  bool is_complete;
  void apply(Stage& stage, Buffers /*host*/) const { stage.end_prefill(is_complete); }
};

struct Decode {
  model::Network::Task task;
  PoolUsage usage;
  void apply(Stage& stage, Buffers host) const { stage.decode(task, usage, host.input, host.output); }
};

struct DownloadLogits {
  int first_row;
  void apply(Stage& stage, Buffers host) const { stage.download_logits(first_row, host.output); }
};

struct Commit {
  int sequence;
  int drafts;
  void apply(Stage& stage, Buffers /*host*/) const { stage.commit(sequence, drafts); }
};

struct SaveRanking {
  static void apply(Stage& stage, Buffers /*host*/) { stage.save_ranking(); }
};

}  // namespace command

using Command =
    std::variant<command::WritePageTable, command::UploadPage, command::DownloadPage, command::UploadSlot,
                 command::DownloadSlot, command::ClaimPages, command::ClaimSlots, command::BeginPrefill,
                 command::UploadChunk, command::UploadNgrams, command::RunLayer, command::DownloadChunk,
                 command::PrepareHead, command::RunHead, command::PrefillMtp, command::EndPrefill,
                 command::Decode, command::DownloadLogits, command::Commit, command::SaveRanking>;

}  // namespace varve::engine
