// Linear, Route and Experts.
#include <algorithm>
#include <cmath>

#include "ops/exact_expert.h"
#include "ops/offload/offload.h"
#include "quant/reorder.h"
#include "selftest/checks.h"

namespace varve::selftest {
namespace {

using ops::RowKind;
using quant::Type;

constexpr int kColumns = 512;

std::vector<Output> linear(Workbench& bench, RowKind kind, Type type, int size, int rows, int columns) {
  const RandomMatrix matrix(type, rows, columns, 1);
  const ops::Projection projections[] = {{bench.place(matrix), bench.blank(size * rows)}};
  bench->run({kind, size}, ops::Linear{bench.copy(random_values(size * columns, 2)), projections});
  return {
      {bench.read(projections[0].output, size * rows), rows, quant::is_float(type) ? kF16Error : kInt8Error}};
}

/// Records a product, as decoding does, and replays it on other inputs.
std::vector<Output> replayed(Workbench& bench) {
  constexpr int kRows = 64;
  const RandomMatrix matrix(Type::F16, kRows, kColumns, 1);
  const ops::Projection projections[] = {{bench.place(matrix), bench.blank(kRows)}};
  float* input = bench.blank(kColumns);
  constexpr std::size_t kBytes = kColumns * sizeof(float);
  const ops::Buffer staging = bench->allocate_staging(kBytes);
  const std::uint64_t key = Workbench::new_graph_key();
  std::vector<Output> outputs;
  for (unsigned seed = 0; seed < 3; ++seed) {
    std::ranges::copy(random_values(kColumns, seed), reinterpret_cast<float*>(staging.get()));
    bench->replay(key, [&] {
      bench->upload(input, staging.get(), kBytes);
      bench->run({RowKind::kDecode, 1}, ops::Linear{input, projections});
    });
    outputs.push_back({bench.read(projections[0].output, kRows), kRows, kF16Error});
  }
  return outputs;
}

std::vector<Output> route(Workbench& bench, RowKind kind, int experts) {
  constexpr int kUsed = 10;
  const int size = rows_of(kind);
  std::vector<float> logits = random_values(size * experts, 1, 3);
  for (float& logit : std::span(logits).last(experts)) logit = std::round(logit);  // For ties.
  const ops::Routing routing{kUsed, bench.blank<std::int32_t>(size * kUsed), bench.blank(size * kUsed)};
  bench->run({kind, size}, ops::Route{experts, bench.copy(logits), routing});
  const std::vector<std::int32_t> ids = bench.read(routing.ids, size * kUsed);
  return {{{ids.begin(), ids.end()}}, {bench.read(routing.weights, size * kUsed), kUsed, kFloatError}};
}

/// Three experts, of which each row uses two. The first serves as the shared network too.
class Mixture {
 public:
  Mixture(Type type, int size)
      : size_(size),
        gate_(type, kHidden, kColumns, 1, kExperts),
        up_(type, kHidden, kColumns, 2, kExperts),
        down_(type, kColumns, kHidden, 3, kExperts),
        input_(random_values(size * kColumns, 4)),
        weights_(random_values(size * kUsed, 5, 0.02F, 0.3F)) {
    for (int pick = 0; pick < size * kUsed; ++pick) ids_.push_back(pick % kExperts);
  }

  std::vector<float> run(Workbench& bench, RowKind kind, bool with_shared) const {
    ops::Experts op{.input = bench.copy(input_),
                    .routed = {bench.place(gate_), bench.place(up_), bench.place(down_)},
                    .routing = {kUsed, bench.copy(ids_), bench.copy(weights_)},
                    .output = bench.blank(size_ * kColumns)};
    if (with_shared) {
      op.shared = op.routed[0];
      op.shared_logit = bench.copy(random_values(size_, 6, 0.5F));
    }
    bench->run({kind, size_}, op);
    return bench.read(op.output, size_ * kColumns);
  }

  /// One row whose experts are on the host, twice. In the first layer the GPU fetches one, and takes the
  /// other's output as if from the CPU. For the second it has prefetched both.
  std::vector<float> run_with_misses(Workbench& bench, bool overlaps) const {
    const ops::FeedForward stack{gate_.view(), up_.view(), down_.view()};
    const auto blob_bytes = static_cast<int>(stack[0].bytes());
    std::vector<std::uint8_t> blobs;
    for (int expert = 0; expert < kExperts; ++expert) {
      for (const ops::Matrix& matrix : {stack.gate[expert], stack.up[expert], stack.down[expert]})
        blobs.insert(blobs.end(), matrix.data, matrix.data + matrix.bytes());
    }
    std::vector<float> from_cpu(kColumns);
    ops::exact::routed_sum(stack, {&ids_[1], 1}, std::vector{1.0F}, input_, from_cpu);

    const std::uint8_t* pinned = bench.stage(blobs);
    ops::Offload offload{
        .cpu_queue = {bench.stage(std::vector<ops::CpuExpertQueue::Signals>{{.completed = 2}}),
                      bench.stage(std::vector<ops::CpuExpertTask>(1)),
                      bench.stage(std::vector<float>(kColumns)), bench.stage(from_cpu)},
        .decode = {.is_last = true,
                   .overlaps = overlaps,
                   .offsets = bench.copy(std::vector(2 * kExperts, ops::kAbsent)),
                   .policy = bench.copy(std::vector<ops::MissPolicy>{{.cpu_cost = 1}}),
                   .blobs = pinned,
                   .blob_bytes = blob_bytes,
                   .pool = bench.blank<std::uint8_t>(2 * kUsed * blob_bytes),
                   .prefetch_buffer = kUsed * blob_bytes / ops::kOffsetBytes,
                   .prefetches = bench.copy(std::vector<ops::Prefetches>(2)),
                   .next_blobs = pinned,
                   .next_blob_bytes = blob_bytes,
                   .access_log = bench.blank<ops::ExpertAccess>(kUsed),
                   .aborted = bench.copy(std::vector<std::int32_t>(1))}};
    ops::Experts op{.input = bench.copy(input_),
                    .routed = stack,
                    .routing = {kUsed, bench.copy(ids_), bench.copy(weights_)},
                    .output = bench.blank(kColumns),
                    .offload = &offload,
                    .next_ids = bench.copy(ids_)};
    for (const std::uint8_t* at = offload.decode.pool;
         ops::Matrix* matrix : {&op.routed.gate, &op.routed.up, &op.routed.down}) {
      matrix->data = std::exchange(at, at + (*matrix)[0].bytes());
      matrix->stride = ops::kOffsetBytes;
    }
    bench->run({RowKind::kDecode, 1}, op);
    std::vector<float> values = bench.read(op.output, kColumns);
    values.insert(values.end(), offload.cpu_queue.inputs, offload.cpu_queue.inputs + kColumns);

    // Whatever went to the CPU now would come back as zeros.
    std::fill_n(offload.cpu_queue.outputs, kColumns, 0);
    ++offload.decode.layer;
    ++offload.decode.prefetches;
    op.next_ids = nullptr;
    bench->run({RowKind::kDecode, 1}, op);
    std::ranges::copy(bench.read(op.output, kColumns), std::back_inserter(values));
    return values;
  }

  [[nodiscard]] const std::vector<float>& input() const { return input_; }

  [[nodiscard]] std::vector<float> exact() const {
    std::vector<float> output(input_.size());
    for (int row = 0; row < size_; ++row) {
      ops::exact::routed_sum({gate_.view(), up_.view(), down_.view()}, {&ids_[row * kUsed], kUsed},
                             {&weights_[row * kUsed], kUsed}, {&input_[row * kColumns], kColumns},
                             {&output[row * kColumns], kColumns});
    }
    return output;
  }

 private:
  static constexpr int kExperts = 3;
  static constexpr int kUsed = 2;
  static constexpr int kHidden = 256;

  int size_;
  RandomMatrix gate_;
  RandomMatrix up_;
  RandomMatrix down_;
  std::vector<float> input_;
  std::vector<float> weights_;
  std::vector<std::int32_t> ids_;
};

std::vector<Output> experts(Workbench& bench, RowKind kind, Type type, int size) {
  // The errors of three products add up. Rows differ in length, so each is measured against its own.
  const std::vector<float> all = Mixture(type, size).run(bench, kind, true);
  std::vector<Output> rows;
  for (auto row = all.begin(); row != all.end(); row += kColumns)
    rows.push_back({{row, row + kColumns}, kColumns, 2 * kInt8Error});
  return rows;
}

/// Returns `types`, with those that an expert cache may hold in place of the workload's experts.
std::set<Type> with_reordered(std::set<Type> types, const Workload& workload) {
  if (!workload.caches_experts) return types;
  for (const Type type : quant::all_types()) {
    if (workload.expert_types.contains(quant::file_type_of(type))) types.insert(type);
  }
  return types;
}

}  // namespace

void add_product_checks(std::vector<Check>& checks, RowKind kind, const Workload& workload) {
  const int size = rows_of(kind);
  for (const Type type : with_reordered(workload.types, workload)) {
    checks.push_back({name_of("Linear", kind, std::string(quant::name_of(type))),
                      [=](Workbench& bench) { return linear(bench, kind, type, size, 150, 768); }});
  }
  if (workload.is_thorough) {
    // Enough to fill a GPU's largest tiles, or all its multiprocessors.
    checks.push_back({name_of("Linear", kind, "large"), [=](Workbench& bench) {
                        return kind == RowKind::kPrefill ? linear(bench, kind, Type::Q8_0, 130, 17000, 32)
                                                         : linear(bench, kind, Type::Q6_K, 1, 2560, 6144);
                      }});
    if (kind == RowKind::kDecode) {
      checks.push_back({name_of("Linear", kind, "large, six rows"),
                        [=](Workbench& bench) { return linear(bench, kind, Type::Q4_K, 6, 17000, 256); }});
    }
    checks.push_back({name_of("Linear", kind, "long rows"),
                      [=](Workbench& bench) { return linear(bench, kind, Type::BF16, 2, 40, 17408); }});
  }
  if (kind == RowKind::kDecode) {
    checks.push_back({name_of("Linear", kind, "a router"),
                      [=](Workbench& bench) { return linear(bench, kind, Type::BF16, 1, 512, 2560); }});
    checks.push_back({name_of("Linear", kind, "replayed"), replayed});
  }

  for (const int count : {256, 512, 1024}) {
    if (workload.expert_types.empty()) break;
    checks.push_back({name_of("Route", kind, std::to_string(count) + " experts"),
                      [=](Workbench& bench) { return route(bench, kind, count); }});
  }
  checks.push_back({name_of("Experts", kind, "with a shared one"),
                    [=](Workbench& bench) { return experts(bench, kind, Type::Q4_K, size); }});
}

void add_offload_checks(std::vector<Check>& checks) {
  for (const bool overlaps : {false, true}) {
    checks.push_back({name_of("Experts", RowKind::kDecode, overlaps ? "beside fetches" : "from the host"),
                      [=](Workbench& bench) {
                        return std::vector<Output>{{Mixture(Type::Q4_K, 1).run_with_misses(bench, overlaps)}};
                      },
                      [](Workbench& /*bench*/) {
                        const Mixture mixture(Type::Q4_K, 1);
                        std::vector<float> values = mixture.exact();
                        values.insert(values.end(), mixture.input().begin(), mixture.input().end());
                        std::ranges::copy(mixture.exact(), std::back_inserter(values));
                        return std::vector<Output>{{values}};
                      }});
  }
}

void add_exact_checks(std::vector<Check>& checks, const Workload& workload) {
  for (const Type type : with_reordered(workload.expert_types, workload)) {
    checks.push_back({name_of("Experts", RowKind::kDecode, std::string(quant::name_of(type))),
                      [=](Workbench& bench) {
                        return std::vector<Output>{{Mixture(type, 1).run(bench, RowKind::kDecode, false)}};
                      },
                      [=](Workbench& /*bench*/) { return std::vector<Output>{{Mixture(type, 1).exact()}}; }});
  }
}

}  // namespace varve::selftest
