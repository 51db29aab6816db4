#include "backends/gpu/kernel_backend.h"

#include "backends/gpu/runtime/weight_upload.h"
#include "ops/f16_scale.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

class GpuCopyStream final : public ops::CopyStream {
 public:
  GpuCopyStream(int gpu, Stream& ops) : copies_(gpu, Stream::Role::kLink), ops_(&ops) {}

  ops::Buffer pin(std::span<std::byte> host) override { return copies_.pin(host); }
  void send(void* device, const void* host, std::size_t bytes) override { copies_.copy(device, host, bytes); }
  void hold_ops() override { ops_->follow(copies_); }
  void flush() override { copies_.flush(); }
  bool is_idle() override { return copies_.is_idle(); }
  void finish() override { copies_.finish(); }

 private:
  Stream copies_;
  Stream* ops_;
};

}  // namespace

ops::CopyStream* KernelBackend::copy_stream() {
  if (!link_) link_ = std::make_unique<GpuCopyStream>(gpu_, context_.stream);
  return link_.get();
}

ops::Buffer KernelBackend::place(std::span<ops::Matrix* const> matrices,
                                 FunctionRef<void(std::int64_t)> progress) {
  for (ops::Matrix* matrix : matrices) matrix->f16_scale = ops::f16_scale_of(*matrix);
  return upload_weights(context_.stream, matrices, progress);
}

void KernelBackend::replay(std::uint64_t key, FunctionRef<void()> work) {
  Recording& recording = recordings_[key];
  if (recording.scratch_version == context_.scratch_version()) {
    recording.replay();
    return;
  }
  const auto queue = [&] { context_.queue_graph(work); };
  // A recording cannot allocate, so the work first runs plainly and takes the scratch memory it needs.
  queue();
  recording = {context_.stream.record(queue), context_.scratch_version()};
}

std::unique_ptr<ops::Backend> make_kernel_backend(int gpu) { return std::make_unique<KernelBackend>(gpu); }

}  // namespace varve::gpu::VARVE_TARGET
