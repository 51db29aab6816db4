#include "gpu/kernel_backend.h"

#include "gpu/weight_upload.h"

namespace varve::gpu::VARVE_TARGET {

ops::Buffer KernelBackend::place(std::span<ops::Matrix* const> matrices,
                                 FunctionRef<void(std::int64_t)> progress) {
  return upload_weights(context_.stream, matrices, progress);
}

void KernelBackend::replay(std::uint64_t key, FunctionRef<void()> work) {
  Recording& recording = recordings_[key];
  if (recording.scratch_version == context_.scratch_version()) {
    recording.replay();
    return;
  }
  // A recording cannot allocate, so the work first runs plainly and takes the scratch memory it needs.
  work();
  recording = {context_.stream.record(work), context_.scratch_version()};
}

std::unique_ptr<ops::Backend> make_kernel_backend(int card) { return std::make_unique<KernelBackend>(card); }

}  // namespace varve::gpu::VARVE_TARGET
