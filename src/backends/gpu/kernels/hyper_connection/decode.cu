// ops::HyperConnection for decode rows, as two kernels.
//
// Bound by latency: on an H200 the two take 7 us for one row, which is 40% of the bandwidth, and 12 us for
// eight. A thread has its weights in registers before the inputs arrive, and keeps them while the rows pass
// by. The first kernel multiplies each stream by its part of `down`, and needs the stream's norm only for the
// result. The second adds those parts, multiplies by `up`, mixes, and applies the pending write.
//
// For a lone row, the first kernel can also add up the experts' outputs. All its blocks then read all of
// them, which takes as long as a kernel for the sum would, but the second kernel fetches its weights
// meanwhile.
#include <algorithm>

#include "backends/gpu/kernels/hyper_connection/hyper_connection.h"
#include "backends/gpu/kernels/matmul/octet.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

using quant::Type;

constexpr int kHyperConnection = 4;
constexpr int kMixingThreads = 320;
constexpr int kMixingWaves = kMixingThreads / wave::kLanes;
constexpr int kMostRank = kMixingThreads;
/// The input rows of a block. Rows pass one after the other, so more blocks are quicker than longer ones.
constexpr int kMixingRows = 4;

struct Mixing {
  ops::HyperConnection op;
  int rows;
  float* parts;   ///< [rows, hc_count, pitch()]: the products with `down` and `inject`, and the norm's scale.
  OutputSum sum;  ///< A lone row's pending output, if the first kernel is to add it up.

  [[nodiscard]] VARVE_PORTABLE int pitch() const { return op.down.rows + kHyperConnection + 1; }
  [[nodiscard]] VARVE_DEVICE float* parts_of(int row, int stream) const {
    return parts + (row * kHyperConnection + stream) * pitch();
  }
  [[nodiscard]] VARVE_DEVICE int first_row() const { return wave::block_z() * kMixingRows; }
  [[nodiscard]] VARVE_DEVICE int tile_rows() const { return std::min(+kMixingRows, rows - first_row()); }
};

// The first kernel. A block takes ten rows of `down`, or else `inject`, and a thread eight of their columns.
// gfx906 has the registers for seven.
constexpr int kLoweredRows = wave::kHardwareLanes == wave::kLanes ? 10 : 7;
constexpr int kLoweredSums = 16;
constexpr int kSquares = kLoweredSums - 1;
using WaveSums = float[kMixingRows][kMixingWaves][kLoweredSums];

struct SummingMemory {
  WaveSums sums;
  Quad written[2 * kMixingThreads];
};

/// Every block adds up the experts' outputs for itself, and the first one writes them for the second kernel.
/// Adjacent lanes load adjacent quads, so a thread's own columns reach it through shared memory.
VARVE_DEVICE Octet add_up_outputs(const OutputSum& sum) {
  constexpr int kBatch = 5;
  Quad* written = wave::shared<SummingMemory>()->written;
  VARVE_UNROLL_BY(1)
  for (int half = 0; half < 2; ++half) {
    const int quad = (2 * wave::index() + half) * wave::kLanes + wave::lane();
    Quad total[1];
    sum.add_up<kBatch>(0, [&](int /*quad*/) { return 4 * quad; }, total);
    written[quad] = total[0];
    if (wave::block_x() + wave::block_y() == 0 && 4 * quad < sum.width)
      store_pack(sum.output + 4 * quad, total[0]);
  }
  wave::sync_wave();
  return {{written[2 * wave::thread()], written[2 * wave::thread() + 1]}};
}

/// `multiply(x, sums)` gives the thread's terms of `count` products, which go to `first` onwards.
template <int kRows, bool kSums, class Multiply>
VARVE_DEVICE void lower_rows(const Mixing& mixing, int column, int first, int count,
                             const Multiply& multiply) {
  const ops::HyperConnection& op = mixing.op;
  const int stream = wave::block_y();
  const bool is_inside = wave::thread() * kOctetValues < op.width;
  const Octet norm_weight = Octet::load(op.norm_weight + stream * op.width + column);
  // One row takes less time here than the second kernel needs to fetch its weights.
  if (kRows == 1) wave::start_next();
  wave::await_inputs();

  struct Loaded {
    Octet residual;
    Octet written;
    float weight;
  };
  const auto load = [&](int row) {
    const int index = (mixing.first_row() + row) * kHyperConnection + stream;
    Loaded loaded{Octet::load(op.residual + index * op.width + column)};
    if (op.write.output == nullptr) return loaded;
    loaded.written = kSums ? add_up_outputs(mixing.sum)
                           : Octet::load(op.write.output + (mixing.first_row() + row) * op.width + column);
    loaded.weight = op.write.weights[index];
    return loaded;
  };
  const int rows = kRows == 1 ? 1 : mixing.tile_rows();
  WaveSums& shared = *wave::shared<WaveSums>();
  // gfx906 has no registers for the next row.
  constexpr bool kLoadsAhead = wave::kHardwareLanes == wave::kLanes;
  Loaded next = load(0);
  VARVE_UNROLL_BY(1)
  for (int row = 0; row < rows; ++row) {
    if (!kLoadsAhead && row > 0) next = load(row);
    Octet x;
    float sums[kLoweredSums] = {};
    VARVE_UNROLL
    for (int i = 0; i < kOctetValues; ++i) {
      const float value = is_inside ? fmaf(next.weight, next.written[i], next.residual[i]) : 0;
      sums[kSquares] = fmaf(value, value, sums[kSquares]);
      x[i] = value * norm_weight[i];
    }
    if (kLoadsAhead && row + 1 < rows) next = load(row + 1);
    multiply(x, sums);
    scatter_sums<kLoweredSums>(sums);
    const float sum = sums[0] + wave::shuffle_xor(sums[0], kLoweredSums);
    if (wave::lane() < kLoweredSums) shared[row][wave::index()][wave::lane()] = sum;
  }
  wave::sync_block();

  const int row = wave::thread() / kLoweredSums;
  const int place = wave::thread() % kLoweredSums;
  if (row >= rows) return;
  float sum = 0;
  float squares = 0;
  VARVE_UNROLL
  for (const auto& sums : shared[row]) {
    sum += sums[place];
    squares += sums[kSquares];
  }
  const float scale = wave::fast_rsqrt(squares / static_cast<float>(op.width) + op.epsilon);
  float* parts = mixing.parts_of(mixing.first_row() + row, stream);
  if (place < count) parts[first + place] = sum * scale;
  if (first == 0 && place == kSquares) parts[mixing.pitch() - 1] = scale;
}

/// Told of a block this large, NVIDIA's compiler keeps to 80 registers. The kernel then starts beside the
/// product ahead of it. Only a lone row with BF16 weights gets by with so few.
constexpr int kLeanThreads = wave::kIsAmd ? kMixingThreads : 384;

/// A tile has at most `kRows` rows. With `kSums`, the pending output is Mixing::sum.
template <Type kType, int kRows, bool kSums>
VARVE_KERNEL(kType == Type::BF16 && kRows == 1 && !kSums ? kLeanThreads : kMixingThreads, 2)
void lower_decode(VARVE_ARGUMENT(Mixing) mixing) {
  const ops::HyperConnection& op = mixing.op;
  const int column = std::min(wave::thread() * kOctetValues, op.width - kOctetValues);
  const int matrix_column = wave::block_y() * op.width + column;
  const int first = wave::block_x() * kLoweredRows;
  if (first >= op.down.rows) {
    Octet weights[kHyperConnection];
    VARVE_UNROLL
    for (int i = 0; i < kHyperConnection; ++i) weights[i] = load_floats(op.inject, i, matrix_column);
    return lower_rows<kRows, kSums>(mixing, column, op.down.rows, kHyperConnection,
                                    [&](const Octet& x, float* sums) {
                                      VARVE_UNROLL
                                      for (int i = 0; i < kHyperConnection; ++i)
                                        sums[i] = weights[i].add_dot(x, 0);
                                    });
  }
  PackedOctet<kType> weights[kLoweredRows];
  VARVE_UNROLL
  for (int i = 0; i < kLoweredRows; ++i)
    weights[i] = PackedOctet<kType>::load(op.down, std::min(first + i, op.down.rows - 1), matrix_column);
  lower_rows<kRows, kSums>(mixing, column, first, std::min(+kLoweredRows, op.down.rows - first),
                           [&](const Octet& x, float* sums) {
                             VARVE_UNROLL
                             for (int i = 0; i < kLoweredRows; ++i)
                               sums[i] = weights[i].add_dot(weights[i].codes(), x, 0);
                           });
}

template <Type kType>
auto* lowering_for(int rows, bool sums) {
  if (rows > 1) return lower_decode<kType, kMixingRows, false>;
  return sums ? lower_decode<kType, 1, true> : lower_decode<kType, 1, false>;
}

// The second kernel. A wave takes two channels of every stream, with eight lanes for each stream. The lanes
// of the four streams are adjacent, since they read the same input.
constexpr int kStreamLanes = wave::kLanes / kHyperConnection;
constexpr int kWaveChannels = kStreamLanes / kMixingRows;
constexpr int kLaneOctets = kMostRank / kOctetValues / kStreamLanes;
/// The first quads of all octets come before the second ones, so that a wave reads adjacent bytes.
using HiddenRows = Quad[kMixingRows][2][kMostRank / kOctetValues];

/// Adds up the streams' parts, for the input of `up` and for the write weights.
template <int kRows>
VARVE_DEVICE void gather_parts(const Mixing& mixing, HiddenRows& hidden) {
  const ops::HyperConnection& op = mixing.op;
  const auto sum_of = [&](int row, int place) {
    float sum = 0;
    VARVE_UNROLL
    for (int stream = 0; stream < kHyperConnection; ++stream)
      sum += mixing.parts_of(mixing.first_row() + row, stream)[place];
    return sum / kHyperConnection;
  };
  const int place = std::min(wave::thread(), op.down.rows - 1);
  float sums[kRows];
  VARVE_UNROLL
  for (int row = 0; row < kRows; ++row) sums[row] = sum_of(std::min(row, mixing.tile_rows() - 1), place);
  const unsigned term = wave::thread();
  VARVE_UNROLL
  for (int row = 0; row < kRows; ++row)
    hidden[row][term / 4 % 2][term / kOctetValues][term % 4] =
        place == wave::thread() ? wave::silu(sums[row]) : 0;
  // The first blocks take a row each.
  if (op.inject.rows == 0 || wave::thread() >= kHyperConnection) return;
  for (int row = wave::block_x(); row < mixing.tile_rows();
       row += ceil_div(op.width, kMixingWaves * kWaveChannels)) {
    op.write_weights[(mixing.first_row() + row) * kHyperConnection + wave::thread()] =
        2 * wave::sigmoid(sum_of(row, op.down.rows + wave::thread()));
  }
}

/// A tile has at most `kRows` rows.
template <Type kType, int kRows>
VARVE_KERNEL(kMixingThreads, 2)
void mix_decode(VARVE_ARGUMENT(Mixing) mixing) {
  const ops::HyperConnection& op = mixing.op;
  const int stream = wave::lane() % kHyperConnection;
  const int lane = wave::lane() / kHyperConnection;
  const int wave_channel = (wave::block_x() * kMixingWaves + wave::index()) * kWaveChannels;
  const int first_channel = std::min(wave_channel, op.width - kWaveChannels);
  const auto term_of = [&](int octet) { return (octet * kStreamLanes + lane) * kOctetValues; };
  // Past the rank, the input is zero.
  PackedOctet<kType> weights[kLaneOctets][kWaveChannels];
  VARVE_UNROLL
  for (int octet = 0; octet < kLaneOctets; ++octet) {
    VARVE_UNROLL
    for (int i = 0; i < kWaveChannels; ++i) {
      weights[octet][i] = PackedOctet<kType>::load(op.up, stream * op.width + first_channel + i,
                                                   std::min(term_of(octet), op.up.columns - kOctetValues));
    }
  }

  // A lane finishes one channel of one row.
  const int channel = first_channel + lane % kWaveChannels;
  const int own_row = mixing.first_row() + lane / kWaveChannels;
  const int index = std::min(own_row, mixing.rows - 1) * kHyperConnection + stream;
  const float norm_weight = op.norm_weight[stream * op.width + channel];
  const auto await_parts = [] {
    wave::start_next();
    wave::await_inputs();
  };
  // Several rows can load these values before the wait. For a lone row, this kernel may start before they are
  // written.
  if (kRows == 1) await_parts();
  const bool is_pending = op.write.output != nullptr;
  const float residual = op.residual[index * op.width + channel];
  const float weight = is_pending ? op.write.weights[index] : 0;
  const float written = is_pending ? op.write.output[index / kHyperConnection * op.width + channel] : 0;
  if (kRows > 1) await_parts();

  const float scale = mixing.parts[(index + 1) * mixing.pitch() - 1];
  HiddenRows& hidden = *wave::shared<HiddenRows>();
  gather_parts<kRows>(mixing, hidden);
  const float value = is_pending ? fmaf(weight, written, residual) : residual;
  wave::sync_block();
  if (wave_channel >= op.width) return;

  float gates[kStreamLanes] = {};
  VARVE_UNROLL
  for (int octet = 0; octet < kLaneOctets; ++octet) {
    const Octet codes[kWaveChannels] = {weights[octet][0].codes(), weights[octet][1].codes()};
    VARVE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const int at = octet * kStreamLanes + lane;
      const Octet x{{hidden[row][0][at], hidden[row][1][at]}};
      VARVE_UNROLL
      for (int i = 0; i < kWaveChannels; ++i) {
        float& gate = gates[row * kWaveChannels + i];
        gate = weights[octet][i].add_dot(codes[i], x, gate);
      }
    }
  }
  scatter_sums<kStreamLanes>(gates, kHyperConnection);
  float mixed = wave::sigmoid(gates[0]) * (value * scale * norm_weight);
  VARVE_UNROLL
  for (int mask = 1; mask < kHyperConnection; mask *= 2) mixed += wave::shuffle_xor(mixed, mask);
  if (own_row >= mixing.rows) return;
  if (is_pending) op.residual[index * op.width + channel] = value;
  if (stream == 0) op.output[own_row * op.width + channel] = mixed / kHyperConnection;
}

}  // namespace

bool has_fused_mix(const ops::HyperConnection& op) {
  const auto is_packed = [](const ops::Matrix& matrix) {
    return matrix.type == Type::BF16 || matrix.type == Type::Q8_0;
  };
  return op.hc_count == kHyperConnection && op.width <= kMixingThreads * kOctetValues &&
         op.down.rows <= kMostRank && is_packed(op.down) && is_packed(op.up) &&
         (is_packed(op.inject) || op.inject.type == Type::F32);
}

void mix_fused(Context& context, int rows, const ops::HyperConnection& op, const OutputSum& sum) {
  Mixing mixing{op, rows, nullptr, sum};
  mixing.parts = context.scratch<float>(std::int64_t{rows} * kHyperConnection * mixing.pitch());
  const int tiles = ceil_div(rows, kMixingRows);
  const bool sums = sum.output != nullptr;
  context.stream.launch(
      op.down.type == Type::BF16 ? lowering_for<Type::BF16>(rows, sums)
                                 : lowering_for<Type::Q8_0>(rows, sums),
      {{ceil_div(op.down.rows, kLoweredRows) + (op.inject.present() ? 1 : 0), kHyperConnection, tiles},
       kMixingThreads,
       static_cast<int>(sums ? sizeof(SummingMemory) : sizeof(WaveSums))},
      mixing);
  const bool is_bf16 = op.up.type == Type::BF16;
  auto* mix = is_bf16 ? mix_decode<Type::BF16, kMixingRows> : mix_decode<Type::Q8_0, kMixingRows>;
  if (rows == 1) mix = is_bf16 ? mix_decode<Type::BF16, 1> : mix_decode<Type::Q8_0, 1>;
  context.stream.launch(
      mix, {{ceil_div(op.width, kMixingWaves * kWaveChannels), 1, tiles}, kMixingThreads, sizeof(HiddenRows)},
      mixing);
}

}  // namespace varve::gpu::VARVE_TARGET
