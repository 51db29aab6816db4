#pragma once

#include <memory>
#include <unordered_map>

#include "backends/gpu/kernels/ops.h"
#include "backends/gpu/runtime/context.h"
#include "ops/backend.h"

namespace varve::gpu::VARVE_TARGET {

/// Runs gpu/kernels on this target. A benchmark may derive from it, to put another kernel in an op's place.
class KernelBackend : public ops::Backend {
 public:
  explicit KernelBackend(int gpu) : gpu_(gpu), context_(gpu) {}

  [[nodiscard]] std::string description() const override { return context_.stream.properties().name; }
  [[nodiscard]] ops::KvFormat kv_format() const override { return ops::KvFormat::kF16; }
  [[nodiscard]] bool is_host() const override { return false; }
  [[nodiscard]] ops::DeviceMemory memory() const override { return context_.stream.memory(); }
  ops::DeviceLimits measure_limits(std::int64_t room) override {
    return VARVE_TARGET::measure_limits(context_.stream, room);
  }
  ops::CopyStream* copy_stream() override;

  ops::Buffer allocate(std::size_t bytes) override { return context_.stream.allocate(bytes); }
  ops::Buffer allocate_staging(std::size_t bytes) override { return context_.stream.allocate_pinned(bytes); }
  void lend_scratch(std::span<std::byte> memory) override { context_.lend(memory); }
  ops::Buffer place(std::span<ops::Matrix* const> matrices,
                    FunctionRef<void(std::int64_t)> progress) override;

  void upload(void* device, const void* host, std::size_t bytes) override {
    context_.launch_deferred();
    context_.is_in_graph() ? fetch_inputs(context_.stream, device, host, bytes)
                           : context_.stream.copy(device, host, bytes);
  }
  void download(void* host, const void* device, std::size_t bytes) override {
    context_.launch_deferred();
    context_.stream.copy(host, device, bytes);
  }
  void flush() override { context_.stream.flush(); }
  void finish() override { context_.stream.finish(); }
  void mark() override { context_.stream.mark(); }
  void await_mark() override { context_.stream.await_mark(); }

  void replay(std::uint64_t key, FunctionRef<void()> work) override;

  void run(const ops::Step& step, const ops::Linear& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::FillStreams& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::AddRmsNorm& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::HyperConnection& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::MixNgrams& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::DeltaNet& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::SelectBlocks& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::Attend& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::Route& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::Experts& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::CommitDrafts& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::KeepRows& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::JoinDraft& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::TopLogits& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::DrawTokens& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::EmbedTokens& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::AcceptDrafts& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::LayerNorm& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::Gelu& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::AttendImage& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::Timestamp& op) override { start(step, op); }

 protected:
  Context& begin_op() {
    context_.begin_op();
    return context_;
  }

 private:
  struct Recording {
    std::function<void()> replay;
    int scratch_version = -1;
  };

  template <class Op>
  void start(const ops::Step& step, const Op& op) {
    if (!launch_merged(context_, step, op)) launch(begin_op(), step, op);
  }

  int gpu_;
  Context context_;
  std::unique_ptr<ops::CopyStream> link_;
  std::unordered_map<std::uint64_t, Recording> recordings_;
};

std::unique_ptr<ops::Backend> make_kernel_backend(int gpu);

}  // namespace varve::gpu::VARVE_TARGET
