#pragma once

#include <memory>
#include <optional>

#include "engine/device/device.h"
#include "engine/offload/cpu_expert_worker.h"
#include "engine/offload/miss_planner.h"
#include "engine/offload/placement.h"
#include "engine/offload/prefetch_gate.h"
#include "engine/offload/prefill_loader.h"
#include "model/network.h"

namespace varve::engine {

/// Offloads a model's routed experts to host memory, with a cache of them on the GPU.
///
/// The cache has whatever part of the GPU's pool is not lent. KV pages borrow from its start, and the prefill
/// workspace and the state slots from its end. ExpertShape::spare_bytes come last.
class Offloader final : public model::ExpertSource {
 public:
  /// Returns the host memory that an Offloader takes beyond the experts' arena.
  static std::int64_t host_bytes(const ExpertShape& shape, int width, const model::Capacity& capacity);

  /// The file, the device and the pool must outlive this object.
  Offloader(const gguf::ModelFile& file, const std::vector<ops::FeedForward>& stacks, int used,
            const model::Capacity& capacity, const Placement& placement, Device& device, std::byte* pool,
            const model::MemoryFootprint& footprint);
  ~Offloader() override;

  /// Reads the experts, measures PCIe and the CPU, and fills the cache as its ranking says.
  void load(FunctionRef<void(std::int64_t)> progress);
  /// Admits experts until the cache holds the best of the ranking. No sequence may be open. `on_round` may
  /// throw to stop.
  void fill(FunctionRef<void()> on_round);

  /// These evict the experts from the start or the end of the pool at once. A decode step takes back what is
  /// no longer needed. During a prefill batch they do nothing.
  void lend_below(std::int64_t pages_end);
  void lend_above(std::int64_t slots_start);

  /// Starts a prefill batch, which keeps the pool from `workspace_start` on. Decode steps may come between
  /// its layers, and then leave the cache as it is. With no rows, this only lends the memory.
  void begin_prefill(int rows, std::int64_t pages_end, std::int64_t workspace_start);
  /// Waits for the GPU. `is_whole` is false for a batch that was abandoned, and then this does not throw.
  void end_prefill(bool is_whole);
  /// Serves the decode step that `start` queues. On return the GPU has finished.
  void serve_step(int rows, std::int64_t pages_end, std::int64_t slots_start, FunctionRef<void()> start);
  /// Waits for what a failed step has left the CPU to do.
  void await_cpu() { cpu_worker_.await_idle(); }

  [[nodiscard]] std::uint8_t graph_variant(int rows) const override;
  [[nodiscard]] bool wants_prefetch(int layer) const override;
  void run(const ops::Step& step, int layer, const ops::Experts& op) override;

  [[nodiscard]] const ExpertShape& shape() const { return shape_; }
  [[nodiscard]] const ExpertStore& store() const { return store_; }
  MissPlanner& miss_planner() { return miss_planner_; }
  Ranking& ranking() { return cache_.ranking(); }
  /// The counts since `load`. Only the thread that runs the steps may read them.
  [[nodiscard]] const Traffic& traffic() const { return traffic_; }
  [[nodiscard]] double pcie_bytes_per_second() const { return miss_planner_.pcie_bytes_per_second; }

 private:
  /// The tables that go to the GPU before a decode step, and the log that comes back. The host and the GPU
  /// each have a copy.
  struct CacheTables {
    CacheTables(const ExpertShape& shape, int rows, std::byte* memory);

    std::int32_t* offsets;
    ops::MissPolicy* policies;
    ops::Prefetches* prefetches;
    std::int32_t* aborted;
    std::int64_t upload_bytes;      ///< The size of the arrays above.
    ops::ExpertAccess* access_log;  ///< [layers, picks]
    std::int64_t bytes;
  };

  [[nodiscard]] std::int64_t spare_start() const { return placement_.pool_bytes - shape_.spare_bytes(); }
  void measure_bandwidths();
  void restrict_to(std::int64_t begin, std::int64_t end);
  void send_admissions(ThreadPool* threads);
  void complete_admissions();
  void upload_cache_tables(int rows);
  void apply_access_log(int rows, double seconds);
  void drain();

  ExpertShape shape_;
  Placement placement_;
  ops::Backend& gpu_;
  ops::Backend& host_;
  ops::CopyStream& copy_stream_;
  ThreadPool& threads_;
  std::byte* pool_;
  ExpertStore store_;
  ExpertCache cache_;
  ExpertUploader uploader_;
  CpuExperts cpu_;

  ops::Buffer table_memory_[2];
  CacheTables on_host_;
  CacheTables on_gpu_;
  ops::Buffer cpu_queue_memory_;
  model::Arena cpu_queue_arena_;
  ops::CpuExpertQueue cpu_queue_;
  PrefillLoader prefill_loader_;

  std::pair<std::int64_t, std::int64_t> room_;  ///< The bytes of the pool that are not lent.
  bool is_in_prefill_ = false;
  bool is_loading_experts_ = false;
  double link_limit_;
  std::vector<Admission> admissions_;
  std::int64_t admission_bytes_ = 0;  ///< What PCIe has time for during the next step.
  MissPlanner miss_planner_;
  PrefetchGate prefetch_gate_;
  Traffic traffic_;
  CpuExpertWorker cpu_worker_;  ///< It comes last, since its thread uses the other members.
};

}  // namespace varve::engine
