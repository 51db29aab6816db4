// Measures what the card can do at best: a plain read of its memory, and tile products on registers alone.
#include <algorithm>
#include <chrono>

#include "gpu/kernels/ops.h"
#include "gpu/wave/wave.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr int kThreads = 256;
constexpr int kLoadsPerThread = 8;
constexpr int kProducts = 4096;
constexpr int kIndependentSums = 8;

using Piece = Pack<std::uint32_t, 4>;

VARVE_KERNEL(kThreads, 1) void read_memory(Piece* memory) {
  wave::await_inputs();
  Piece* own = memory + std::int64_t{wave::block_x()} * kThreads * kLoadsPerThread + wave::thread();
  std::uint32_t mixed = 0;
  VARVE_UNROLL
  for (int i = 0; i < kLoadsPerThread; ++i) {
    const Piece piece = own[i * kThreads];
    mixed += piece[0] ^ piece[1] ^ piece[2] ^ piece[3];
  }
  // Rarely true, but the compiler must load everything to find out.
  if (mixed == 0x5EED5EED) (*own)[0] = 0;
}

VARVE_KERNEL(kThreads, 1) void multiply_tiles(float* sink) {
  wave::await_inputs();
  // Varied bits, since zeros draw less power and run at a higher clock.
  const std::uint32_t terms = wave::pack_halves(0.37F * static_cast<float>(wave::lane() - 15), -0.81F);
  const wave::Left left{{terms, ~terms & 0xBFFFBFFF, terms ^ 0x81238321, terms}};
  const wave::Right right{{terms ^ 0x02558155, terms, terms, ~terms & 0xBFFFBFFF}};
  wave::Sums sums[kIndependentSums];
  VARVE_UNROLL
  for (int i = 0; i < kIndependentSums; ++i) sums[i].value[0] = sums[i].value[4] = static_cast<float>(i);
  for (int i = 0; i < kProducts / kIndependentSums; ++i) {
    VARVE_UNROLL
    for (wave::Sums& sum : sums) wave::multiply_add(sum, left, right);
  }
  float total = 0;
  VARVE_UNROLL
  for (const wave::Sums& sum : sums) total += sum.value[0] + sum.value[wave::Sums::kCount - 1];
  if (total == 1) *sink = total;
}

/// The shortest of several runs.
double seconds_for(Stream& stream, FunctionRef<void()> work) {
  constexpr int kRuns = 5;
  constexpr int kRepeats = 8;
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int run = 0; run < kRuns; ++run) {
    stream.finish();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kRepeats; ++i) work();
    stream.finish();
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count() / kRepeats;
}

}  // namespace

ops::DeviceLimits measure_limits(Stream& stream) {
  constexpr std::int64_t kBlockBytes = sizeof(Piece) * kThreads * kLoadsPerThread;
  const std::int64_t room = std::clamp<std::int64_t>(stream.memory().free_bytes / 2, kBlockBytes, 2LL << 30);
  const int readers = static_cast<int>(room / kBlockBytes);
  const ops::Buffer memory = stream.allocate(readers * kBlockBytes);
  const double read_seconds = seconds_for(stream, [&] {
    stream.launch(read_memory, {{readers}, kThreads}, reinterpret_cast<Piece*>(memory.get()));
  });

  const int multipliers = 4 * stream.properties().multiprocessors;
  const double multiply_seconds = seconds_for(stream, [&] {
    stream.launch(multiply_tiles, {{multipliers}, kThreads}, reinterpret_cast<float*>(memory.get()));
  });
  constexpr double kBlockFlops =
      2.0 * wave::kTile * wave::kTile * wave::kTile * kProducts * kThreads / wave::kLanes;
  return {static_cast<double>(readers * kBlockBytes) / read_seconds,
          multipliers * kBlockFlops / multiply_seconds};
}

}  // namespace varve::gpu::VARVE_TARGET
