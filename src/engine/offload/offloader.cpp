#include "engine/offload/offloader.h"

#include <algorithm>
#include <limits>

#include "engine/device/copy_speed.h"
#include "ops/offload/offload.h"
#include "ops/pinning.h"
#include "varve/error.h"

namespace varve::engine {
namespace {

/// A round trip through the CPU's queue, beside the CPU's own work.
constexpr double kQueueSeconds = 3e-6;
/// The most admissions of unpinned experts in a step. Each costs the calling thread a copy, and perhaps a
/// wait for the disk.
constexpr int kUnpinnedAdmissions = 4;

int most_tasks(const ExpertShape& shape, const model::Capacity& capacity) {
  return std::max(capacity.decode_rows() * shape.used, shape.experts * ops::kThinRows);
}

ops::CpuExpertQueue lay_out_cpu_queue(const ExpertShape& shape, std::int64_t width,
                                      const model::Capacity& capacity, model::Arena& arena) {
  return {arena.take<ops::CpuExpertQueue::Signals>(1),
          arena.take<ops::CpuExpertTask>(most_tasks(shape, capacity)), arena.take(capacity.rows() * width),
          arena.take(most_tasks(shape, capacity) * width)};
}

std::int64_t cpu_queue_bytes(const ExpertShape& shape, int width, const model::Capacity& capacity) {
  model::Arena arena;
  lay_out_cpu_queue(shape, width, capacity, arena);
  return arena.bytes();
}

}  // namespace

std::int64_t Offloader::host_bytes(const ExpertShape& shape, int width, const model::Capacity& capacity) {
  // The CPU keeps a few more rows for each task.
  return 3 * cpu_queue_bytes(shape, width, capacity) + ExpertUploader::ring_bytes(shape) +
         CpuExperts::buffer_bytes(shape);
}

Offloader::CacheTables::CacheTables(const ExpertShape& shape, int rows, std::byte* memory) {
  model::Arena arena(memory);
  offsets = arena.take<std::int32_t>(shape.keys());
  policies = arena.take<ops::MissPolicy>(shape.layers());
  prefetches = arena.take<ops::Prefetches>(shape.layers());
  aborted = arena.take<std::int32_t>(1);
  upload_bytes = arena.bytes();
  access_log = arena.take<ops::ExpertAccess>(std::int64_t{shape.layers()} * rows * shape.used);
  bytes = arena.bytes();
}

Offloader::Offloader(const gguf::ModelFile& file, const std::vector<ops::FeedForward>& stacks, int used,
                     const model::Capacity& capacity, const Placement& placement, Device& device,
                     std::byte* pool, const model::MemoryFootprint& footprint)
    : shape_(ExpertShape::of(stacks, used)),
      placement_(placement),
      gpu_(*device.backend),
      host_(device.cpu_backend()),
      copy_stream_(*gpu_.copy_stream()),
      threads_(*device.threads),
      pool_(pool),
      store_(file, stacks),
      // A cache that does not fill the pool keeps clear of the pages as far as it can.
      cache_(shape_, placement.slots,
             std::min(capacity.pages() * footprint.page,
                      spare_start() - footprint.slot - shape_.slot_bytes(placement.slots)),
             placement.per_layer),
      uploader_(store_, shape_, gpu_, pool),
      cpu_(store_, shape_, host_, threads_),
      table_memory_{gpu_.allocate_staging(CacheTables(shape_, capacity.decode_rows(), nullptr).bytes),
                    gpu_.allocate(CacheTables(shape_, capacity.decode_rows(), nullptr).bytes)},
      on_host_(shape_, capacity.decode_rows(), table_memory_[0].get()),
      on_gpu_(shape_, capacity.decode_rows(), table_memory_[1].get()),
      cpu_queue_memory_(gpu_.allocate_staging(cpu_queue_bytes(shape_, stacks[0].gate.columns, capacity))),
      cpu_queue_arena_(cpu_queue_memory_.get()),
      cpu_queue_(lay_out_cpu_queue(shape_, stacks[0].gate.columns, capacity, cpu_queue_arena_)),
      prefill_loader_(
          {shape_, store_, cache_, uploader_, cpu_, gpu_, threads_, cpu_queue_, pool, placement.cpu_share},
          capacity.chunk),
      room_(0, spare_start()),
      link_limit_(device.link_limit),
      cpu_worker_(cpu_queue_,
                  [this](int layer, std::span<const ops::CpuExpertTask> tasks) {
                    cpu_.run(layer, tasks, cpu_queue_.inputs, cpu_queue_.outputs);
                  },
                  {.step = device.longest_wait.value_or(placement.timeout), .idle = placement.timeout}) {}

Offloader::~Offloader() { drain(); }

/// Aborts the step, and waits until the GPU is idle.
void Offloader::drain() {
  cpu_worker_.abort_step();
  try {
    gpu_.finish();
    copy_stream_.finish();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next use of the GPU reports it
  }
}

void Offloader::load(FunctionRef<void(std::int64_t)> progress) {
  std::int64_t done = 0;
  // The experts pin all that the system allows, so what others need later is reserved until they are done.
  ops::Buffer held = ops::try_staging(gpu_, placement_.pinned_later);
  store_.load(placement_.layers_in_ram, host_, held ? &copy_stream_ : nullptr, threads_,
              [&](std::int64_t bytes) { progress(done = bytes); });
  held.reset();
  measure_bandwidths();
  cpu_.calibrate();
  fill([&] { progress(done); });
}

/// This overwrites the pool.
void Offloader::measure_bandwidths() {
  double& pcie = miss_planner_.pcie_bytes_per_second;
  pcie = uploader_.measure_bytes_per_second(placement_.pool_bytes);
  if (link_limit_ > 0 && link_limit_ < pcie && shape_.experts > 1)
    uploader_.padding = static_cast<float>(std::exchange(pcie, link_limit_) / link_limit_ - 1);
  // A copy within the GPU both reads and writes, and this one is too large for its caches.
  const std::int64_t half = std::min<std::int64_t>(placement_.pool_bytes / 2, 256 << 20);
  miss_planner_.gpu_bytes_per_second =
      2 * measure_copies(copy_stream_, pool_, {pool_ + half, static_cast<std::size_t>(half)});
}

void Offloader::fill(FunctionRef<void()> on_round) {
  complete_admissions();
  restrict_to(0, spare_start());
  while (true) {
    cache_.review();
    admissions_ = cache_.admit(std::numeric_limits<std::int64_t>::max());
    if (admissions_.empty()) break;
    send_admissions(&threads_);
    complete_admissions();
    on_round();
  }
  traffic_ = {};
}

void Offloader::send_admissions(ThreadPool* threads) {
  std::vector<ExpertUpload> uploads;
  for (const Admission& admission : admissions_) {
    const ExpertUpload& upload = uploads.emplace_back(admission.key / shape_.experts,
                                                      admission.key % shape_.experts, admission.offset);
    ++traffic_.admitted.experts;
    traffic_.admitted.bytes += shape_.blob_bytes[upload.layer];
  }
  uploader_.send(uploads, threads);
}

void Offloader::complete_admissions() {
  copy_stream_.finish();
  cache_.finish_admissions(std::exchange(admissions_, {}));
}

void Offloader::restrict_to(std::int64_t begin, std::int64_t end) {
  if (cache_.would_lend(begin, end)) complete_admissions();
  cache_.restrict_to(begin, end);
  room_ = {begin, end};
}

void Offloader::lend_below(std::int64_t pages_end) {
  if (!is_in_prefill_ && pages_end > room_.first) restrict_to(pages_end, room_.second);
}

void Offloader::lend_above(std::int64_t slots_start) {
  if (!is_in_prefill_ && slots_start < room_.second) restrict_to(room_.first, slots_start);
}

void Offloader::begin_prefill(int rows, std::int64_t pages_end, std::int64_t workspace_start) {
  cpu_worker_.await_idle();
  const std::int64_t buffer_bytes = rows > 0 ? PrefillLoader::buffer_bytes(shape_, rows) : 0;
  const int buffers = workspace_start - pages_end >= 2 * buffer_bytes ? 2 : 1;
  const std::int64_t first_byte = workspace_start - buffers * buffer_bytes;
  complete_admissions();
  restrict_to(pages_end, first_byte);
  is_in_prefill_ = true;
  is_loading_experts_ = rows > 0;
  if (is_loading_experts_) prefill_loader_.begin(rows, first_byte, buffers, pcie_bytes_per_second());
}

void Offloader::end_prefill(bool is_whole) {
  if (!std::exchange(is_in_prefill_, false)) return;
  if (!is_whole) return drain();
  gpu_.finish();
  if (is_loading_experts_) prefill_loader_.end();
}

void Offloader::upload_cache_tables(int rows) {
  const double head_start = miss_planner_.head_start_seconds(rows) - kQueueSeconds - cpu_.start_seconds();
  for (int layer = 0; layer < shape_.layers(); ++layer) {
    ops::MissPolicy& policy = on_host_.policies[layer];
    const double blob_seconds = static_cast<double>(shape_.blob_bytes[layer]) / pcie_bytes_per_second();
    policy.cpu_cost = static_cast<float>(cpu_.seconds(layer) / blob_seconds);
    policy.head_start = static_cast<float>(head_start / blob_seconds);
    if (const auto share = placement_.cpu_share)
      policy = {.cpu_cost = (1 - *share) / std::max(*share, 1e-6F)};
    if (store_.pinned(layer) == nullptr) policy = {};
  }
  cache_.choose_victims({on_host_.policies, shape_.blob_bytes.size()},
                        is_in_prefill_ ? 0 : rows * shape_.used);
  std::ranges::copy(cache_.offsets(), on_host_.offsets);
  std::fill_n(on_host_.prefetches, shape_.layers(), ops::Prefetches{});
  *on_host_.aborted = 0;
  gpu_.upload(on_gpu_.offsets, on_host_.offsets, on_host_.upload_bytes);
}

void Offloader::serve_step(int rows, std::int64_t pages_end, std::int64_t slots_start,
                           FunctionRef<void()> start) {
  cpu_worker_.await_idle();
  const auto began = std::chrono::steady_clock::now();
  if (!is_in_prefill_) restrict_to(pages_end, slots_start);
  if (!admissions_.empty() && copy_stream_.is_idle()) complete_admissions();
  const bool admits = admissions_.empty() && !is_in_prefill_;
  if (admits) admissions_ = cache_.admit(admission_bytes_, {store_.pinned_layers(), kUnpinnedAdmissions});
  try {
    upload_cache_tables(rows);
    cpu_worker_.begin_step();
    start();
    gpu_.download(on_host_.access_log, on_gpu_.access_log,
                  sizeof(ops::ExpertAccess) * shape_.layers() * rows * shape_.used);
    gpu_.flush();

    // The host does its share while the GPU works.
    if (admits) send_admissions(nullptr);
    cache_.review();
    cpu_worker_.sleep_until_idle();
    gpu_.finish();
    cpu_worker_.end_step();
  } catch (...) {
    drain();
    // The step may have replaced any of its victims, and the admissions may not have been sent.
    cache_.finish_admissions(std::exchange(admissions_, {}));
    restrict_to(0, 0);
    throw;
  }
  apply_access_log(rows, std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
}

void Offloader::apply_access_log(int rows, double seconds) {
  const Traffic before = traffic_;
  const std::size_t picks = std::size_t{1} * rows * shape_.used;
  Traffic::Tally* const tallies[] = {&traffic_.cache, &traffic_.pcie, &traffic_.cpu, &traffic_.prefetched};
  for (int layer = 0; layer < shape_.layers(); ++layer) {
    const std::span access_log(on_host_.access_log + layer * picks, picks);
    cache_.apply_access_log(layer, access_log);
    for (const ops::ExpertAccess& access : access_log) {
      if (access.source == ops::ExpertAccess::Source::kRepeat) continue;
      Traffic::Tally& tally = *tallies[static_cast<int>(access.source)];
      ++tally.experts;
      tally.bytes += shape_.blob_bytes[layer];
    }
  }
  const auto per_layer = [&](Traffic::Tally Traffic::* tally) {
    return static_cast<double>((traffic_.*tally).bytes - (before.*tally).bytes) / shape_.layers();
  };
  const double prefetched = per_layer(&Traffic::prefetched);
  const double fetched = per_layer(&Traffic::pcie);
  miss_planner_.observe(rows, {.cached = per_layer(&Traffic::cache), .fetched = fetched});
  admission_bytes_ = static_cast<std::int64_t>(miss_planner_.admission_bytes(
      seconds, shape_.layers() * (prefetched + fetched) / pcie_bytes_per_second()));
  // PCIe and the CPU share the misses, so a prefetch saves only the time that both together would take.
  const double together =
      pcie_bytes_per_second() + static_cast<double>(shape_.blob_bytes[0]) / cpu_.seconds(0);
  prefetch_gate_.observe(rows, (prefetched + fetched + per_layer(&Traffic::cpu)) / together,
                         prefetched / together);
}

// Whenever any layer starts or stops prefetching, the first does.
std::uint8_t Offloader::graph_variant(int rows) const {
  return (wants_prefetch(0) ? 1 : 0) + (miss_planner_.overlaps(rows) ? 2 : 0);
}

bool Offloader::wants_prefetch(int layer) const {
  return !placement_.cpu_share && prefetch_gate_.is_open() && layer + 1 < shape_.layers() &&
         store_.pinned(layer + 1) != nullptr;
}

void Offloader::run(const ops::Step& step, int layer, const ops::Experts& op) {
  if (step.kind == ops::RowKind::kPrefill) {
    cpu_worker_.await_idle();  // A decode step before this layer may have failed.
    return prefill_loader_.run(step, layer, op);
  }
  const int next = std::min(layer + 1, shape_.layers() - 1);
  const auto offset_of = [](std::int64_t byte) {
    return static_cast<std::int32_t>(byte / ops::kOffsetBytes);
  };
  const ops::Offload offload{
      .cpu_queue = cpu_queue_,
      .decode = {.layer = layer,
                 .is_last = layer + 1 == shape_.layers(),
                 .overlaps = miss_planner_.overlaps(step.size),
                 .offsets = on_gpu_.offsets,
                 .policy = on_gpu_.policies + layer,
                 .blobs = reinterpret_cast<const std::uint8_t*>(store_.pinned(layer)),
                 .blob_bytes = static_cast<int>(shape_.blob_bytes[layer]),
                 .pool = reinterpret_cast<std::uint8_t*>(pool_),
                 .fetch_buffer = offset_of(spare_start()),
                 .prefetch_buffer = offset_of(spare_start() + ops::kMaxFetches * shape_.largest_blob()),
                 .prefetches = on_gpu_.prefetches + layer,
                 .next_blobs = reinterpret_cast<const std::uint8_t*>(store_.pinned(next)),
                 .next_blob_bytes = static_cast<int>(shape_.blob_bytes[next]),
                 .padding = uploader_.padding,
                 .access_log = on_gpu_.access_log + std::ptrdiff_t{layer} * step.size * shape_.used,
                 .aborted = on_gpu_.aborted}};
  ops::Experts located = op;
  located.routed = store_.as_blobs(layer, op.routed, pool_, ops::kOffsetBytes);
  located.offload = &offload;
  gpu_.run(step, located);
}

}  // namespace varve::engine
