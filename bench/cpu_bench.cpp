// Times the CPU kernels at the shapes of the real models.
//
//   cpu_bench [THREADS [TARGET [PART_OF_A_NAME]]]
//
// Each figure is the best of several runs. One thread is timed by its CPU clock, which a busy machine
// disturbs less.
#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <numeric>
#include <string>
#include <vector>

#include "backends/cpu/backend.h"
#include "quant/reorder.h"
#include "selftest/random_inputs.h"

namespace varve {
namespace {

using ops::RowKind;
using quant::Type;

/// Weights are cycled through this much memory, so that they never come from a cache.
constexpr std::int64_t kColdBytes = std::int64_t{384} << 20;
constexpr int kPromptRows = 512;

class Bench {
 public:
  Bench(ops::Backend& backend, int threads) : backend_(backend), threads_(threads) {}

  void linear(Type type) {
    constexpr int kRows = 8192;
    constexpr int kColumns = 2048;
    const ops::Matrix weights = stack(type, kRows, kColumns, kColdBytes);
    const float* input = values(kPromptRows * kColumns);
    float* output = values(kPromptRows * kRows);
    int next = 0;
    const auto time = [&](RowKind kind, int size, const auto& choose) {
      return seconds([&] {
        const ops::Projection projection{choose(), output};
        backend_.run({kind, size}, ops::Linear{input, {&projection, 1}});
      });
    };
    const auto cold = [&] { return weights[next++ % weights.count]; };
    const ops::Matrix warm = weights[0].slice(0, 128 * threads_);
    std::printf("%-8s 1 row %6.1f GB/s, from cache %6.1f GB/s; 4 rows %6.1f GB/s; prompt %6.0f GFLOP/s\n",
                std::string(quant::name_of(type)).c_str(),
                weights[0].bytes() / time(RowKind::kDecode, 1, cold) / 1e9,
                warm.bytes() / time(RowKind::kDecode, 1, [&] { return warm; }) / 1e9,
                weights[0].bytes() / time(RowKind::kDecode, 4, cold) / 1e9,
                2.0 * kPromptRows * kRows * kColumns / time(RowKind::kPrefill, kPromptRows, cold) / 1e9);
  }

  /// One decode row times an expert's matrices, at Flash-Next's shapes.
  void expert_matrices(Type type) {
    std::printf("expert matrices of %-8s", std::string(quant::name_of(type)).c_str());
    for (const auto& [rows, columns] : {std::pair{640, 2560}, {2560, 640}}) {
      if (columns % quant::block_size(type).values != 0) continue;
      const ops::Matrix weights = stack(type, rows, columns, kColdBytes);
      const float* input = values(columns);
      float* output = values(rows);
      const auto rate = [&](int count) {
        int next = 0;
        return weights[0].bytes() / 1e9 / seconds([&] {
                 const ops::Projection projection{weights[next++ % count], output};
                 backend_.run({RowKind::kDecode, 1}, ops::Linear{input, {&projection, 1}});
               });
      };
      const double cold = rate(weights.count);
      std::printf("  %d x %d: %.1f GB/s, from cache %.1f GB/s", rows, columns, cold, rate(1));
      release();
    }
    std::printf("\n");
  }

  void experts(Type gate, Type down, int width, int hidden, int used) {
    constexpr int kExperts = 256;
    const auto matrices = [&](Type type, int rows, int columns) {
      return stack(type, rows, columns, kExperts * rows * quant::bytes_of(type, columns));
    };
    ops::Experts op{.input = values(kPromptRows * width),
                    .routed = {matrices(gate, hidden, width), matrices(gate, hidden, width),
                               matrices(down, width, hidden)},
                    .routing = {used, array<std::int32_t>(kPromptRows * used), values(kPromptRows * used)},
                    .output = values(kPromptRows * width)};
    backend_.run({RowKind::kPrefill, kPromptRows},
                 ops::Route{kExperts, values(kPromptRows * kExperts), op.routing});
    const double prompt = seconds([&] { backend_.run({RowKind::kPrefill, kPromptRows}, op); });
    std::int32_t* const ids = op.routing.ids;
    int next = 0;
    const double generated = seconds([&] {
      op.routing.ids = ids + next++ % kPromptRows * used;
      backend_.run({RowKind::kDecode, 1}, op);
    });
    const ops::FeedForward one = op.routed[0];
    std::printf("experts of %s and %s: 1 row %.1f GB/s; prompt %.0f GFLOP/s\n",
                std::string(quant::name_of(gate)).c_str(), std::string(quant::name_of(down)).c_str(),
                used * (2 * one.gate.bytes() + one.down.bytes()) / generated / 1e9,
                6.0 * kPromptRows * used * width * hidden / prompt / 1e9);
  }

  /// What a GPU leaves to the CPU: a few experts at Flash-Next's shape, each on a few rows of its own.
  void misses(Type gate, Type down) {
    constexpr int kExperts = 512;
    constexpr int kWidth = 2560;
    constexpr int kHidden = 640;
    constexpr int kMostRows = 256;
    const auto matrices = [&](Type type, int rows, int columns) {
      return stack(type, rows, columns, kExperts * rows * quant::bytes_of(type, columns));
    };
    const ops::Experts op{.input = values(kMostRows * kWidth),
                          .routed = {matrices(gate, kHidden, kWidth), matrices(gate, kHidden, kWidth),
                                     matrices(down, kWidth, kHidden)},
                          .routing = {1, array<std::int32_t>(kMostRows), values(kMostRows)},
                          .output = values(kMostRows * kWidth)};
    std::printf("misses of %s and %s, in us an expert:", std::string(quant::name_of(gate)).c_str(),
                std::string(quant::name_of(down)).c_str());
    int next = 0;
    for (const auto& [experts, rows] : {std::pair{1, 1}, {2, 1}, {4, 1}, {64, 1}, {64, 2}, {64, 4}}) {
      const double time = seconds([&] {
        for (int i = 0; i < experts * rows; ++i) op.routing.ids[i] = (next + i / rows) % kExperts;
        next += experts;
        backend_.run({RowKind::kDecode, experts * rows}, op);
      });
      std::printf("  %d x %d: %.1f", experts, rows, 1e6 * time / experts);
    }
    std::printf("\n");
  }

  /// What loading does with an expert's matrix, on one thread: it copies it, and reorders the copy.
  void reordering(Type type) {
    const ops::Matrix from = stack(quant::file_type_of(type), 640, 2560, kColdBytes);
    auto* to = array<std::uint8_t>(from.bytes());
    const auto rate = [&](Type wanted) {
      int next = 0;
      return from[0].bytes() / 1e9 / seconds([&] {
               const int index = next++ % from.count;
               const std::span copy(to + index * from.stride, from.stride);
               std::memcpy(copy.data(), from[index].data, copy.size());
               quant::reorder(wanted, copy);
             });
    };
    std::printf("reordering into %s: a copy alone %.1f GB/s, with reordering %.1f GB/s\n",
                std::string(quant::name_of(type)).c_str(), rate(from.type), rate(type));
  }

  void delta_net() {
    constexpr int kHeads = 32;
    constexpr int kWidth = 128;
    ops::DeltaNet op{
        .key_heads = 16, .value_heads = kHeads, .head_dim = kWidth, .conv_kernel = 4, .epsilon = 1e-6F};
    const int length = ops::StateRing::length_for(op.conv_kernel - 1);
    op.qkv = op.z = op.alpha = op.beta = op.conv = op.norm_weight = op.alpha_bias =
        values(kPromptRows * op.channels());
    op.decay_rate = std::fill_n(values(kHeads), kHeads, -0.1F) - kHeads;
    op.history = {values(length * op.channels()), length, op.channels()};
    op.state = values(kHeads * kWidth * kWidth);
    op.output = values(kPromptRows * kHeads * kWidth);
    report_rows("delta net", op, 100);
  }

  void attention(int position) {
    constexpr int kHeads = 16;
    constexpr int kWidth = 256;
    const int pages = ceil_div(position + kPromptRows, ops::kPageTokens);
    auto* table = array<std::int32_t>(pages);
    std::iota(table, table + pages, 0);
    ops::Attend op{
        .heads = kHeads, .epsilon = 1e-6F, .cache = {ops::KvFormat::kF16, 2, kWidth, {table, pages}}};
    op.query_gate = op.key = op.value = op.query_norm = op.key_norm =
        values(kPromptRows * kHeads * 2 * kWidth);
    op.rotation = {32, op.key};
    for (ops::KvEntries* cells : {&op.cache.keys, &op.cache.values}) {
      cells->memory = array<std::uint8_t>(pages * op.cache.page_bytes(*cells));
    }
    op.output = values(kPromptRows * kHeads * kWidth);
    report_rows("attention at " + std::to_string(position), op, position);
  }

  void release() { buffers_.clear(); }

 private:
  template <class T>
  T* array(std::int64_t count) {
    std::byte* bytes = buffers_.emplace_back(backend_.allocate(count * sizeof(T))).get();
    return static_cast<T*>(std::memset(bytes, 0, count * sizeof(T)));
  }

  float* values(std::int64_t count) {
    static const std::vector<float> kPattern = selftest::random_values(100'003, 1);
    auto* result = array<float>(count);
    for (std::int64_t i = 0; i < count; ++i) result[i] = kPattern[i % std::ssize(kPattern)];
    return result;
  }

  ops::Matrix stack(Type type, int rows, int columns, std::int64_t bytes) {
    const selftest::RandomMatrix pattern(type, 32, columns, 1);
    const std::int64_t stride = rows * pattern.view().row_bytes();
    const auto count = static_cast<int>(bytes / stride);
    auto* data = array<std::uint8_t>(count * stride);
    for (std::int64_t at = 0; at < count * stride; at += pattern.view().bytes()) {
      std::memcpy(data + at, pattern.view().data, pattern.view().bytes());
    }
    return {data, type, rows, columns, count, stride};
  }

  template <class Op>
  void report_rows(const std::string& name, const Op& op, int position) {
    const auto time = [&](RowKind kind, int size) {
      std::vector<ops::Row> rows(size);
      for (int t = 0; t < size; ++t) rows[t] = {0, position + t, t == 0 ? size : 0};
      return seconds([&] { backend_.run({kind, size, rows.data(), rows[0]}, op); }) / size;
    };
    std::printf("%s: 1 row %.1f us; prompt %.1f us a row\n", name.c_str(), time(RowKind::kDecode, 1) * 1e6,
                time(RowKind::kPrefill, kPromptRows) * 1e6);
  }

  [[nodiscard]] double now() const {
    timespec time{};
    clock_gettime(threads_ == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
  }

  /// The time of one call, in the best of a few rounds.
  [[nodiscard]] double seconds(FunctionRef<void()> work) const {
    constexpr double kRoundSeconds = 0.002;
    constexpr double kAllSeconds = 0.08;
    const double deadline = now() + kAllSeconds;
    double best = 1e9;
    for (int round = 0; round < 3 || now() < deadline; ++round) {
      const double start = now();
      int calls = 0;
      for (; now() - start < kRoundSeconds; ++calls) work();
      best = std::min(best, (now() - start) / calls);
    }
    return best;
  }

  ops::Backend& backend_;
  int threads_;
  std::vector<ops::Buffer> buffers_;
};

int run(int threads, const std::string& target, const std::string& filter) {
  ThreadPool pool(threads);
  const auto backend = target.empty() ? cpu::make_backend(pool) : cpu::make_backend(pool, target);
  if (!backend) {
    std::fprintf(stderr, "this machine cannot run %s. The targets are:\n", target.c_str());
    for (const std::string& name : cpu::compiled_targets()) std::fprintf(stderr, "  %s\n", name.c_str());
    return 1;
  }
  Bench bench(*backend, threads);
  const auto measure = [&](std::string_view name, FunctionRef<void()> work) {
    if (name.find(filter) != std::string_view::npos) work();
    bench.release();
  };
  measure("limits", [&] {
    const ops::DeviceLimits limits = backend->measure_limits(1 << 30);
    std::printf("%s: limits %.1f GB/s, %.0f GFLOP/s\n", backend->description().c_str(),
                limits.read_bytes_per_second / 1e9, limits.flops / 1e9);
  });
  for (const Type type : quant::all_types()) measure(quant::name_of(type), [&] { bench.linear(type); });
  for (const Type type : {Type::Q2_0, Type::Q2_0_R, Type::Q2_0_RW, Type::IQ4_NL, Type::IQ4_NL_R, Type::IQ3_S,
                          Type::IQ3_XXS, Type::IQ2_S, Type::IQ2_XS})
    measure("expert matrices", [&] { bench.expert_matrices(type); });
  measure("experts", [&] { bench.experts(Type::Q4_K, Type::Q5_K, 2048, 512, 8); });
  measure("experts", [&] { bench.experts(Type::IQ3_S, Type::IQ4_NL, 2560, 640, 10); });
  measure("misses", [&] { bench.misses(Type::Q2_0, Type::Q2_0); });
  measure("misses", [&] { bench.misses(Type::Q2_0_RW, Type::Q2_0_R); });
  for (const Type type : {Type::IQ3_S, Type::IQ3_XXS, Type::IQ2_S})
    measure("misses", [&] { bench.misses(type, Type::IQ4_NL_R); });
  for (const Type type : {Type::Q2_0_R, Type::Q2_0_RW, Type::IQ4_NL_R})
    measure("reordering", [&] { bench.reordering(type); });
  measure("delta net", [&] { bench.delta_net(); });
  for (const int position : {128, 4096}) measure("attention", [&] { bench.attention(position); });
  return 0;
}

}  // namespace
}  // namespace varve

int main(int argc, char** argv) {
  int threads = varve::ThreadPool::default_threads();
  if (argc > 1) {
    const auto [end, error] = std::from_chars(argv[1], argv[1] + std::strlen(argv[1]), threads);
    if (error != std::errc{} || *end != 0 || threads < 1 || threads > varve::ThreadPool::kMaxThreads) {
      std::fputs("usage: cpu_bench [THREADS [TARGET [PART_OF_A_NAME]]]\n", stderr);
      return 2;
    }
  }
  return varve::run(threads, argc > 2 ? argv[2] : "", argc > 3 ? argv[3] : "");
}
