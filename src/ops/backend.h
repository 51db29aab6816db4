#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/function_ref.h"
#include "ops/attention.h"
#include "ops/delta_net.h"
#include "ops/draft.h"
#include "ops/experts.h"
#include "ops/linear.h"
#include "ops/lookahead.h"
#include "ops/residual.h"
#include "ops/sampling.h"
#include "ops/step.h"
#include "ops/timestamp.h"
#include "ops/vision.h"

namespace varve::ops {

/// Owns memory that a back end allocated. It does not outlive that back end.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

struct DeviceMemory {
  std::int64_t free_bytes = 0;
  std::int64_t total_bytes = 0;
};

/// The best rates that simple loops reach on a device.
struct DeviceLimits {
  double read_bytes_per_second = 0;
  double flops = 0;  ///< Of the instructions that prompt products use. A multiply-add counts as two.
};

/// A GPU's second queue, which brings experts from the host while its ops run.
class CopyStream {
 public:
  CopyStream() = default;
  CopyStream(const CopyStream&) = delete;
  CopyStream& operator=(const CopyStream&) = delete;
  virtual ~CopyStream() = default;

  /// Lets the GPU read whole pages of host memory, at the address of the result. Null if the system refuses.
  virtual Buffer pin(std::span<std::byte> host) = 0;
  /// Queues a copy from pinned, staging or device memory, which waits for no op.
  virtual void send(void* device, const void* host, std::size_t bytes) = 0;
  /// Ops that are called from now on wait for all that was sent so far.
  virtual void hold_ops() = 0;
  /// As Backend::flush.
  virtual void flush() = 0;
  virtual bool is_idle() = 0;
  virtual void finish() = 0;
};

/// A device: its memory, and the ops. Copies and ops run in the order of their calls, and may still be
/// running when the call returns. One thread calls at a time. Failures throw varve::Error.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// For people, such as "NVIDIA GeForce RTX 4070" or "AVX2, 6 threads".
  [[nodiscard]] virtual std::string description() const = 0;
  /// Its most exact, which is the default.
  [[nodiscard]] virtual KvFormat kv_format() const = 0;
  /// Whether it computes in host memory, where weights stay in their mapped file.
  [[nodiscard]] virtual bool is_host() const = 0;
  [[nodiscard]] virtual DeviceMemory memory() const = 0;
  /// Takes at most `room` bytes of the device's memory for it.
  virtual DeviceLimits measure_limits(std::int64_t room) = 0;
  /// Null on the host.
  virtual CopyStream* copy_stream() { return nullptr; }

  /// Device memory, aligned to 256 bytes and not cleared. On the host, pages cost nothing until they are
  /// touched.
  virtual Buffer allocate(std::size_t bytes) = 0;
  /// Host memory that copies fastest to and from the device, and that its kernels can read and write.
  /// A GPU pins it, and throws PinRefused if the system allows no more.
  virtual Buffer allocate_staging(std::size_t bytes) = 0;

  /// Device memory for ops to work in, until the next call. What does not fit there, they allocate and keep.
  virtual void lend_scratch(std::span<std::byte> /*memory*/) {}

  /// Takes matrices in host memory and points them at wherever the ops want them, which the result keeps
  /// alive. `progress` gets the bytes done so far, on the calling thread, and may throw to stop the load.
  virtual Buffer place(std::span<Matrix* const> matrices, FunctionRef<void(std::int64_t)> progress) = 0;

  /// Host memory given to these two stays as it is until `finish`.
  virtual void upload(void* device, const void* host, std::size_t bytes) = 0;
  virtual void download(void* host, const void* device, std::size_t bytes) = 0;
  /// Has the device start on everything called so far. Windows and WSL2 may hold work back until this or
  /// `finish`, so it comes before the host turns to something else. It has no place within `replay`.
  virtual void flush() {}
  /// Waits for everything called so far.
  virtual void finish() = 0;
  /// Notes a place among the calls, outside `replay`.
  virtual void mark() {}
  /// Waits for all that was called before the last `mark`.
  virtual void await_mark() {}

  /// Has the effect of `work()`, which calls only ops and copies of staging memory, with the same arguments
  /// whenever `key` is the same. A GPU records it once and replays the recording.
  virtual void replay(std::uint64_t key, FunctionRef<void()> work) = 0;

  virtual void run(const Step& step, const Linear& op) = 0;
  virtual void run(const Step& step, const FillStreams& op) = 0;
  virtual void run(const Step& step, const AddRmsNorm& op) = 0;
  virtual void run(const Step& step, const HyperConnection& op) = 0;
  virtual void run(const Step& step, const MixNgrams& op) = 0;
  virtual void run(const Step& step, const DeltaNet& op) = 0;
  virtual void run(const Step& step, const SelectBlocks& op) = 0;
  virtual void run(const Step& step, const Attend& op) = 0;
  virtual void run(const Step& step, const Route& op) = 0;
  virtual void run(const Step& step, const Experts& op) = 0;
  virtual void run(const Step& step, const CommitDrafts& op) = 0;
  virtual void run(const Step& step, const KeepRows& op) = 0;
  virtual void run(const Step& step, const JoinDraft& op) = 0;
  virtual void run(const Step& step, const TopLogits& op) = 0;
  virtual void run(const Step& step, const DrawTokens& op) = 0;
  virtual void run(const Step& step, const EmbedTokens& op) = 0;
  virtual void run(const Step& step, const AcceptDrafts& op) = 0;
  virtual void run(const Step& step, const LayerNorm& op) = 0;
  virtual void run(const Step& step, const Gelu& op) = 0;
  virtual void run(const Step& step, const AttendImage& op) = 0;
  virtual void run(const Step& step, const Timestamp& op) = 0;
};

}  // namespace varve::ops
