// The up product and the mix of the streams as one kernel, so that the gates never leave the registers.
//
// Bound by reading the streams. A block unpacks the weights of a few channels of every stream into shared
// memory, once, and keeps them while the rows pass by. Its waves take 16 rows at a time, with no barrier
// between them. Quantised weights are rounded to BF16, so a matrix gives the bits of its BF16 expansion.
#pragma once

#include <algorithm>
#include <string>

#include "gpu/kernels/products/input.h"
#include "gpu/kernels/products/unpack.h"
#include "gpu/kernels/streams/streams.h"
#include "gpu/wave/panel.h"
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
constexpr int kMostTiles = Panel::kMaxLines / kTile;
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
    return std::min(channel_tiles, (mix.width - first_channel()) / kTile) * mix.streams;
  }
  /// Where a tile starts among a row's streams.
  [[nodiscard]] VARVE_DEVICE int start_of(int tile) const {
    return tile % mix.streams * mix.width + first_channel() + tile / mix.streams * kTile;
  }

  [[nodiscard]] VARVE_DEVICE Panel panel(int index) const {
    return {wave::shared<Half>() + index * lines * Panel::kTerms, lines};
  }
  /// [tiles, kTile], divided by the number of streams.
  [[nodiscard]] VARVE_DEVICE float* gains() const {
    return reinterpret_cast<float*>(panel(mix.pitch / Panel::kTerms).memory);
  }
};

using GroupPairs = Pack<std::uint32_t, quant::kGroupValues / 2>;

VARVE_DEVICE GroupPairs expand_group(const ops::Matrix& up, int row, int index, const std::uint32_t* book) {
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
        pairs[i / 2] = wave::pack_halves(Format::widen(w[0]), Format::widen(w[1]));
        pairs[i / 2 + 1] = wave::pack_halves(Format::widen(w[2]), Format::widen(w[3]));
      }
    } else {
      group = unpack_group<Format>(start, index, book);
      bias = Format::kBias;
    }
  });
  if (quant::is_float(up.type)) return pairs;
  const auto value = [&](int i) {
    const float scale = group.scale * static_cast<float>(group.steps[i / 16]);
    const float min = group.min * static_cast<float>(group.min_steps[i / 16]);
    return from_bf16(to_bf16(scale * static_cast<float>(group.code(i) - bias) - min));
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
  constexpr int kPanelGroups = Panel::kTerms / quant::kGroupValues;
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
    if (group == 0) a.gains()[item / groups] = mix.gain[row] / static_cast<float>(mix.streams);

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
VARVE_DEVICE void load_hidden(const UpMix& mix, int first_row, int first_term, wave::PanelFactors& factors) {
  VARVE_UNROLL
  for (int slot = 0; slot < Left::kLinesPerLane; ++slot) {
    const std::int64_t row = std::min(first_row + Left::line(slot), mix.rows - 1);
    const auto* words =
        reinterpret_cast<const std::uint32_t*>(mix.hidden + row * mix.pitch + first_term) + 4 * Left::share();
    VARVE_UNROLL
    for (int word = 0; word < Panel::kTerms / 2 / Left::kShares; word += 4) {
      const auto piece = load_pack<4>(words + word * Left::kShares);
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i)
        factors[(word + i) / Left::kShareWords].pair(slot, (word + i) % Left::kShareWords) = piece[i];
    }
  }
}

template <class Output>
VARVE_DEVICE void prefetch_streams(const Arguments<Output>& a, int first_row) {
  const UpMix& mix = a.mix;
  const std::int64_t row = first_row + wave::lane() % kTile;
  for (int stream = wave::lane() / kTile; row < mix.rows && stream < mix.streams;
       stream += wave::kLanes / kTile) {
    wave::prefetch(mix.residual + (row * mix.streams + stream) * mix.width + a.first_channel());
  }
}

/// Mixes four channels of one of the lane's rows, in every tile.
template <class Output>
VARVE_DEVICE void mix_quads(const Arguments<Output>& a, const wave::PanelSums& gates, std::int64_t row,
                            int slot, int place) {
  const UpMix& mix = a.mix;
  const int offset = Sums::share() * kShareChannels + place;
  const float* streams = mix.residual + row * mix.streams * mix.width + offset;
  const int tiles = a.tiles();
  const auto for_each_tile = [&](const auto& visit) {
    int stream = wave::settled(0);
    int channel = a.first_channel();
    VARVE_UNROLL
    for (int tile = 0; tile < kMostTiles; ++tile) {
      if (tile < tiles) visit(tile, stream, channel);
      stream = stream + 1 == mix.streams ? 0 : stream + 1;
      if (stream == 0) channel += kTile;
    }
  };

  Quad values[kMostTiles] = {};
  for_each_tile([&](int tile, int stream, int channel) {
    values[tile] = load_pack<4>(streams + (stream * mix.width + channel));
  });
  Quad sum = {};
  for_each_tile([&](int tile, int stream, int channel) {
    const float scale = mix.scales[row * mix.streams + stream];
    const Quad gains = load_pack<4>(a.gains() + tile * kTile + offset);
    VARVE_UNROLL
    for (int i = 0; i < Sums::kCount; ++i) {
      const int j = Sums::place(i) - place;
      if (Sums::slot(i) != slot || j < 0 || j >= 4) continue;
      sum[j] = fmaf(wave::sigmoid(gates[tile].value[i]), values[tile][j] * scale * gains[j], sum[j]);
    }
    if (stream + 1 < mix.streams) return;
    a.output.store(row * mix.width + channel + offset, sum);
    sum = {};
  });
}

/// The grid is [channels, rows]: neighbouring blocks read the same rows at about the same time.
template <class Output>
VARVE_KERNEL(kThreads, kResidentBlocks)
void project_and_mix(VARVE_ARGUMENT(Arguments<Output>) a) {
  const UpMix& mix = a.mix;
  stage_weights(a);
  wave::publish_panel();
  wave::sync_block();
  wave::await_inputs();

  for (int block_row = wave::block_y() * kBlockRows; block_row < mix.rows;
       block_row += a.row_blocks * kBlockRows) {
    const int first_row = block_row + wave::index() * kTile;
    prefetch_streams(a, first_row);
    wave::PanelSums gates[1];
    VARVE_UNROLL_BY(1)
    for (int panel = 0; panel < mix.pitch / Panel::kTerms; ++panel) {
      wave::PanelFactors factors[1];
      load_hidden(mix, first_row, panel * Panel::kTerms, factors[0]);
      wave::multiply_panel(gates, factors, a.panel(panel), a.tiles() * kTile);
    }
    VARVE_UNROLL
    for (int slot = 0; slot < Sums::kRowsPerLane; ++slot) {
      const int row = first_row + Sums::row_of_slot(slot);
      VARVE_UNROLL
      for (int place = 0; place < kShareChannels; place += 4) {
        if (row < mix.rows) mix_quads(a, gates[0], row, slot, place);
      }
    }
  }
}

/// `output.store(index, quad)` takes the results.
template <class Output>
void launch(Context& context, const UpMix& mix, const Output& output) {
  const Properties& card = context.stream.properties();
  const auto lines_for = [&](int channel_tiles) {
    return round_up(channel_tiles * mix.streams * kTile, +Panel::kLineGrain);
  };
  const auto bytes_for = [&](int channel_tiles) {
    return lines_for(channel_tiles) * static_cast<int>(mix.pitch * sizeof(Half) + sizeof(float));
  };
  int channel_tiles = kMostTiles / mix.streams;
  while (bytes_for(channel_tiles) > card.shared_bytes) --channel_tiles;
  if (channel_tiles == 0) {
    throw Error("hyper-connections of rank " + std::to_string(mix.up.columns) + " are too wide for this card",
                "use --device cpu");
  }
  const int channel_blocks = ceil_div(mix.width, channel_tiles * kTile);
  const int resident =
      std::min(kResidentBlocks, card.shared_bytes / bytes_for(channel_tiles)) * card.multiprocessors;
  const int row_blocks = std::clamp(resident / channel_blocks, 1, ceil_div(mix.rows, kBlockRows));
  context.stream.launch(project_and_mix<Output>,
                        {{channel_blocks, row_blocks}, kThreads, bytes_for(channel_tiles)},
                        {mix, context.code_book(mix.up.type).data(), channel_tiles, lines_for(channel_tiles),
                         row_blocks, output});
}

}  // namespace varve::gpu::VARVE_TARGET::mixing
