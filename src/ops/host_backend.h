#pragma once

#include "ops/backend.h"

namespace varve::ops {

/// The memory of a back end that computes on the host, and finishes each op before it returns.
class HostBackend : public Backend {
 public:
  [[nodiscard]] bool is_host() const final { return true; }
  [[nodiscard]] DeviceMemory memory() const final;

  Buffer allocate(std::size_t bytes) final;
  Buffer allocate_staging(std::size_t bytes) final { return allocate(bytes); }
  Buffer place(std::span<Matrix* const> matrices, FunctionRef<void(std::int64_t)> progress) override;

  void upload(void* device, const void* host, std::size_t bytes) final;
  void download(void* host, const void* device, std::size_t bytes) final;
  void finish() final {}
  void replay(std::uint64_t /*key*/, FunctionRef<void()> work) final { work(); }

  using Backend::run;
  // These take too little time to be worth a second form.
  void run(const Step& step, const FillStreams& op) override;
  void run(const Step& step, const KeepRows& op) final;
  void run(const Step& step, const JoinDraft& op) override;
  void run(const Step& step, const DrawTokens& op) override;
  void run(const Step& step, const EmbedTokens& op) override;
  void run(const Step& step, const AcceptDrafts& op) override;
  void run(const Step& step, const Timestamp& op) final;
};

}  // namespace varve::ops
