#include "gpu/kernel_backend.h"

#include <unordered_map>

#include "gpu/kernels/ops.h"
#include "gpu/weight_upload.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

class KernelBackend final : public ops::Backend {
 public:
  explicit KernelBackend(int card) : context_(card) {}

  [[nodiscard]] std::string description() const override { return context_.stream.properties().name; }
  [[nodiscard]] ops::KvFormat kv_format() const override { return ops::KvFormat::kF16; }
  [[nodiscard]] bool is_host() const override { return false; }
  [[nodiscard]] ops::DeviceMemory memory() const override { return context_.stream.memory(); }
  ops::DeviceLimits measure_limits() override { return VARVE_TARGET::measure_limits(context_.stream); }

  ops::Buffer allocate(std::size_t bytes) override { return context_.stream.allocate(bytes); }
  ops::Buffer allocate_staging(std::size_t bytes) override { return context_.stream.allocate_pinned(bytes); }
  ops::Buffer place(std::span<ops::Matrix* const> matrices,
                    FunctionRef<void(std::int64_t)> progress) override {
    return upload_weights(context_.stream, matrices, progress);
  }

  void upload(void* device, const void* host, std::size_t bytes) override {
    context_.stream.copy(device, host, bytes);
  }
  void download(void* host, const void* device, std::size_t bytes) override {
    context_.stream.copy(host, device, bytes);
  }
  void finish() override { context_.stream.finish(); }

  void replay(std::uint64_t key, FunctionRef<void()> work) override {
    Recording& recording = recordings_[key];
    if (recording.scratch_version == context_.scratch_version()) return recording.replay();
    // A recording cannot allocate, so the work first runs plainly and takes the scratch memory it needs.
    work();
    recording = {context_.stream.record(work), context_.scratch_version()};
  }

  void run(const ops::Step& step, const ops::Linear& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::ReadResidual& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::ReadStreams& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::MixNgrams& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::DeltaNet& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::SelectBlocks& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::Attend& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::Route& op) override { start(step, op); }
  void run(const ops::Step& step, const ops::Experts& op) override { start(step, op); }

 private:
  struct Recording {
    std::function<void()> replay;
    int scratch_version = -1;
  };

  template <class Op>
  void start(const ops::Step& step, const Op& op) {
    context_.begin_op();
    launch(context_, step, op);
  }

  Context context_;
  std::unordered_map<std::uint64_t, Recording> recordings_;
};

}  // namespace

std::unique_ptr<ops::Backend> make_kernel_backend(int card) { return std::make_unique<KernelBackend>(card); }

}  // namespace varve::gpu::VARVE_TARGET
