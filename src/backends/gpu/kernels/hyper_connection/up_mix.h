// The up product and the mix of the streams as one kernel, so that the gates never leave the registers.
//
// Bound by reading the streams. A block unpacks the weights of a few channels of every stream into shared
// memory, once, and keeps them while the rows pass by. Its waves take 16 rows at a time, with no barrier
// between them. Quantised weights are rounded to BF16, so a matrix gives the bits of its BF16 expansion.
#pragma once

#include <algorithm>
#include <string>

#include "backends/gpu/kernels/hyper_connection/hyper_connection.h"
#include "backends/gpu/kernels/matmul/input.h"
#include "backends/gpu/kernels/matmul/unpack.h"
#include "backends/gpu/wave/panel.h"
#include "ops/f16_scale.h"
#include "varve/error.h"

namespace varve::gpu::VARVE_TARGET::mixing {

using wave::kTile;
using wave::Left;
using wave::Panel;
using wave::Sums;

constexpr int kWaves = 2 * Panel::kWaves;
constexpr int kThreads = kWaves * wave::kLanes;
/// The weights of a second block would not fit in AMD's 64 KiB.
constexpr int kResidentBlocks = wave::kIsAmd ? 1 : 2;
constexpr int kBlockRows = kWaves * kTile;
/// Half of a panel, which spares a rank of 320 any padding.
constexpr int kSliceTerms = Panel::kTerms / 2;
using SliceFactors = Left[kSliceTerms / kTile];
constexpr int kMostTiles = Panel::kMaxLines / kTile;
/// The published models' streams. Where they fill every tile, constant places save a tenth of the time.
constexpr int kUsualHcCount = 4;
/// The channels of a tile that one lane holds for a row. The lines are ordered to make them adjacent.
constexpr int kShareChannels = Sums::kCount / Sums::kRowsPerLane;

/// Tile n of a block's lines has stream n % streams, for the block's channels from kTile * (n / streams) on.
template <class Output>
struct Arguments {
  UpMix mix;
  const std::uint32_t* book;
  int channel_tiles;
  int lines;  ///< That a panel has room for.
  int row_blocks;
  Output output;

  [[nodiscard]] VARVE_DEVICE int first_channel() const { return wave::block_x() * channel_tiles * kTile; }
  [[nodiscard]] VARVE_DEVICE int tiles() const {
    return std::min(channel_tiles, (mix.width - first_channel()) / kTile) * mix.hc_count;
  }
  /// Where a tile starts among a row's streams.
  [[nodiscard]] VARVE_DEVICE int start_of(int tile) const {
    return tile % mix.hc_count * mix.width + first_channel() + tile / mix.hc_count * kTile;
  }

  [[nodiscard]] VARVE_DEVICE Panel panel(int index) const {
    return {wave::shared<Half>() + index * lines * kSliceTerms, lines};
  }
  /// [tiles, kTile], divided by the number of streams.
  [[nodiscard]] VARVE_DEVICE float* norm_weights() const {
    return reinterpret_cast<float*>(panel(mix.pitch / kSliceTerms).memory);
  }
};

using GroupPairs = Pack<std::uint32_t, quant::kGroupValues / 2>;

VARVE_DEVICE GroupPairs expand_group(const ops::Matrix& up, int row, int index, const std::uint32_t* book) {
  const float factor = ops::inverse_scale(up.f16_scale);
  GroupPairs pairs = {};
  quant::Group group;
  int bias = 0;
  quant::with_format(up.type, [&]<class Format>(Format /*format*/) {
    // Settled, or the row size of every format would be kept.
    const std::uint8_t* start = up.data + row * quant::bytes_of(up.type, wave::settled(up.columns));
    if constexpr (quant::is_float(Format::kType)) {
      const auto* stored =
          reinterpret_cast<const typename Format::Stored*>(start) + index * quant::kGroupValues;
      VARVE_UNROLL
      for (int i = 0; i < quant::kGroupValues; i += 4) {
        const auto w = load_pack<4>(stored + i);
        pairs[i / 2] = wave::pack_halves(Format::widen(w[0]) * factor, Format::widen(w[1]) * factor);
        pairs[i / 2 + 1] = wave::pack_halves(Format::widen(w[2]) * factor, Format::widen(w[3]) * factor);
      }
    } else {
      group = unpack_group<Format>(start, index, book);
      bias = Format::kBias;
    }
  });
  if (quant::is_float(up.type)) return pairs;
  const auto value = [&](int i) {
    const int half = i / 16;
    const float scale = group.scale * static_cast<float>(group.steps[half]);
    const float min = group.min * static_cast<float>(group.min_steps[half]);
    return from_bf16(to_bf16(scale * static_cast<float>(group.code(i) - bias) - min)) * factor;
  };
  VARVE_UNROLL
  for (int i = 0; i < quant::kGroupValues; i += 2) pairs[i / 2] = wave::pack_halves(value(i), value(i + 1));
  return pairs;
}

/// Lanes read a row of `hidden` in whole pieces, each share taking the next. This is the term that a pair of
/// columns thereby becomes.
VARVE_DEVICE int term_of(unsigned pair) {
  const unsigned piece = pair / 4;
  const unsigned word = piece / Left::kShares * 4 + pair % 4;
  return static_cast<int>(word / Left::kShareWords * kTile) +
         Left::term(static_cast<int>(piece % Left::kShares), static_cast<int>(word % Left::kShareWords));
}

template <class Output>
VARVE_DEVICE void stage_weights(const Arguments<Output>& a) {
  constexpr int kPanelGroups = kSliceTerms / quant::kGroupValues;
  const UpMix& mix = a.mix;
  const int groups = mix.pitch / quant::kGroupValues;
  VARVE_UNROLL_BY(1)
  for (int item = wave::thread(); item < a.tiles() * kTile * groups; item += kThreads) {
    const int group = wave::settled(item % groups);
    const int tile = item / groups / kTile;
    const int channel = item / groups % kTile;
    const int row = a.start_of(tile) + channel;
    GroupPairs pairs = {};
    if (group * quant::kGroupValues < mix.up.columns) pairs = expand_group(mix.up, row, group, a.book);
    if (group == 0) a.norm_weights()[item / groups] = mix.norm_weight[row] / static_cast<float>(mix.hc_count);

    const int line = tile * kTile + Sums::column_of(channel / kShareChannels, channel % kShareChannels);
    VARVE_UNROLL
    for (int i = 0; i < quant::kGroupValues / 2; ++i) {
      const int term = group % kPanelGroups * quant::kGroupValues + term_of(i);
      Half* piece = a.panel(group / kPanelGroups).piece(line, term / Panel::kPieceTerms);
      *reinterpret_cast<std::uint32_t*>(piece + term % Panel::kPieceTerms) = pairs[i];
    }
  }
}

/// Rows past the last repeat it.
VARVE_DEVICE void load_hidden(const UpMix& mix, int first_row, int first_term, SliceFactors& factors) {
  VARVE_UNROLL
  for (int slot = 0; slot < Left::kLinesPerLane; ++slot) {
    const Half* start = mix.hidden +
                        mix.hidden_index(std::min(first_row + Left::line(slot), mix.rows - 1),
                                         Panel::kPieceTerms * Left::share()) +
                        first_term * UpMix::kBoxRows;
    VARVE_UNROLL
    for (int word = 0; word < kSliceTerms / 2 / Left::kShares; word += 4) {
      const auto piece = load_pack<4>(
          reinterpret_cast<const std::uint32_t*>(start + mix.hidden_index(0, 2 * word * Left::kShares)));
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i)
        factors[(word + i) / Left::kShareWords].pair(slot, (word + i) % Left::kShareWords) = piece[i];
    }
  }
}

/// Asks for what the wave will mix, so that it arrives during the product.
template <class Output>
VARVE_DEVICE void prefetch_streams(const Arguments<Output>& a, int first_row, int hc_count) {
  const UpMix& mix = a.mix;
  const int end = std::min(first_row + kTile, mix.rows) * hc_count;
  for (int stream = first_row * hc_count + wave::lane(); stream < end; stream += wave::kLanes)
    wave::prefetch(mix.residual + std::int64_t{stream} * mix.width + a.first_channel());
}

/// Mixes four channels of one of the lane's rows, in every tile.
template <class Output>
VARVE_DEVICE void mix_quads(const Arguments<Output>& a, const wave::PanelSums& gates, int hc_count, int tiles,
                            std::int64_t row, int slot, int place) {
  const UpMix& mix = a.mix;
  const int offset = Sums::share() * kShareChannels + place;
  const float* residual = mix.residual + row * hc_count * mix.width + offset;

  const auto for_each_tile = [&](const auto& visit) {
    int stream = wave::settled(0);
    int channel = a.first_channel();
    VARVE_UNROLL
    for (int tile = 0; tile < kMostTiles; ++tile) {
      if (tile < tiles) visit(tile, stream, channel);
      stream = stream + 1 == hc_count ? 0 : stream + 1;
      if (stream == 0) channel += kTile;
    }
  };

  Quad values[kMostTiles] = {};
  for_each_tile([&](int tile, int stream, int channel) {
    values[tile] = load_pack<4>(residual + (stream * mix.width + channel));
  });
  const float gate_scale = mix.hidden_scales[row] * mix.up.f16_scale;
  Quad sum = {};
  for_each_tile([&](int tile, int stream, int /*channel*/) {
    if (stream == 0) sum = {};
    const float scale = mix.scales[row * hc_count + stream];
    const Quad norm_weights = load_pack<4>(a.norm_weights() + tile * kTile + offset);
    VARVE_UNROLL
    for (int i = 0; i < Sums::kCount; ++i) {
      const int j = Sums::place(i) - place;
      if (Sums::slot(i) != slot || j < 0 || j >= 4) continue;
      sum[j] = fmaf(wave::sigmoid(gates[tile].value[i] * gate_scale),
                    values[tile][j] * scale * norm_weights[j], sum[j]);
    }
    values[tile] = sum;
  });
  // Stores that leave together reach memory as whole lines.
  for_each_tile([&](int tile, int stream, int channel) {
    if (stream + 1 == hc_count) a.output.store(row * mix.width + channel + offset, values[tile]);
  });
}

/// The grid is [channels, rows]: neighbouring blocks read the same rows at about the same time.
template <class Output, bool kUsual>
VARVE_KERNEL(kThreads, kResidentBlocks)
void project_and_mix(VARVE_ARGUMENT(Arguments<Output>) a) {
  const UpMix& mix = a.mix;
  stage_weights(a);
  wave::publish_panel();
  wave::sync_block();
  wave::await_inputs();

  const int hc_count = kUsual ? kUsualHcCount : mix.hc_count;
  const int tiles = kUsual ? kMostTiles : a.tiles();

  for (int block_row = wave::block_y() * kBlockRows; block_row < mix.rows;
       block_row += a.row_blocks * kBlockRows) {
    const int first_row = block_row + wave::index() * kTile;
    prefetch_streams(a, first_row, hc_count);
    wave::PanelSums gates;
    VARVE_UNROLL_BY(1)
    for (int slice = 0; slice < mix.pitch / kSliceTerms; ++slice) {
      SliceFactors factors;
      load_hidden(mix, first_row, slice * kSliceTerms, factors);
      wave::multiply_panel(gates, factors, a.panel(slice), tiles * kTile);
    }
    VARVE_UNROLL
    for (int slot = 0; slot < Sums::kRowsPerLane; ++slot) {
      const int row = first_row + Sums::row_of_slot(slot);
      VARVE_UNROLL
      for (int place = 0; place < kShareChannels; place += 4) {
        if (row < mix.rows) mix_quads(a, gates, hc_count, tiles, row, slot, place);
      }
    }
  }
}

/// `output.store(index, quad)` takes the results.
template <class Output>
void launch(Context& context, const UpMix& mix, const Output& output) {
  const Properties& gpu = context.stream.properties();
  const auto lines_for = [&](int channel_tiles) {
    return round_up(channel_tiles * mix.hc_count * kTile, +Panel::kLineGrain);
  };
  const auto bytes_for = [&](int channel_tiles) {
    return lines_for(channel_tiles) * static_cast<int>(mix.pitch * sizeof(Half) + sizeof(float));
  };
  int channel_tiles = kMostTiles / mix.hc_count;
  while (bytes_for(channel_tiles) > gpu.shared_bytes) --channel_tiles;
  if (channel_tiles == 0) {
    throw Error("hyper-connections of rank " + std::to_string(mix.up.columns) + " are too wide for this GPU",
                "use --device cpu");
  }
  const int channel_blocks = ceil_div(mix.width, channel_tiles * kTile);
  const int resident =
      std::min(kResidentBlocks, gpu.shared_bytes / bytes_for(channel_tiles)) * gpu.multiprocessors;
  const int row_blocks = std::clamp(resident / channel_blocks, 1, ceil_div(mix.rows, kBlockRows));
  auto kernel = project_and_mix<Output, false>;
  if constexpr (!wave::kIsAmd) {
    if (mix.hc_count == kUsualHcCount && channel_tiles * kUsualHcCount == kMostTiles &&
        mix.width % (channel_tiles * kTile) == 0)
      kernel = project_and_mix<Output, true>;
  }
  context.stream.launch(
      kernel, {{channel_blocks, row_blocks}, kThreads, bytes_for(channel_tiles), /*wants_cache=*/true},
      {mix, context.code_book(mix.up.type).data(), channel_tiles, lines_for(channel_tiles), row_blocks,
       output});
}

}  // namespace varve::gpu::VARVE_TARGET::mixing
