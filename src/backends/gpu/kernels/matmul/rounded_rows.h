#pragma once

#include "backends/gpu/kernels/matmul/input.h"
#include "backends/gpu/runtime/context.h"
#include "backends/gpu/wave/panel.h"
#include "quant/group.h"

namespace varve::gpu::VARVE_TARGET {

/// A prefill's rows as f16, as the tile kernel reads them: padded with zeros to whole panels, and in the
/// order of terms that lets a lane's share of a panel be whole groups of weights.
struct RoundedRows {
  Half* values = nullptr;
  int pitch = 0;
  int spans = 1;            ///< A row is this many equal spans, each with a scale of its own.
  float* scales = nullptr;  ///< [rows, spans]: see ops/f16_scale.h

  static RoundedRows in_scratch(Context& context, std::int64_t rows, int columns, int spans = 1) {
    const int pitch = round_up(columns, wave::Panel::kTerms);
    return {context.scratch<Half>(rows * pitch), pitch, spans, context.scratch<float>(rows * spans)};
  }

  /// The scale of one of a row's `parts`, none of which may cross the end of a span.
  [[nodiscard]] VARVE_DEVICE const float& scale(int row, int part, int parts) const {
    return scales[row * spans + part * spans / parts];
  }

  /// Columns [4 * quad, 4 * quad + 4) of a row, already divided by their scale.
  VARVE_DEVICE void store(std::int64_t row, int quad, const Quad& x) const {
    *pair(row, quad, 0) = wave::pack_halves(x[0], x[1]);
    *pair(row, quad, 1) = wave::pack_halves(x[2], x[3]);
  }

  [[nodiscard]] VARVE_DEVICE Quad load(std::int64_t row, int quad) const {
    const auto low = bits_as<Pack<Half, 2>>(*pair(row, quad, 0));
    const auto high = bits_as<Pack<Half, 2>>(*pair(row, quad, 1));
    return {{from_f16(low[0]), from_f16(low[1]), from_f16(high[0]), from_f16(high[1])}};
  }

 private:
  static constexpr unsigned kPanelQuads = wave::Panel::kTerms / 4;
  static constexpr unsigned kShareQuads = kPanelQuads / wave::Left::kShares;
  static constexpr unsigned kTileQuads = wave::Left::kShareWords / 2;
  static_assert(kShareQuads % quant::kGroupWords == 0);

  /// A share's quads fill its words of one tile after the other.
  [[nodiscard]] VARVE_DEVICE static unsigned term_of(unsigned quad, unsigned word) {
    const unsigned share = quad / kShareQuads;
    const unsigned tile =
        share / wave::Left::kShares * (wave::Panel::kTerms / wave::kTile) + quad % kShareQuads / kTileQuads;
    return tile * wave::kTile + wave::Left::term(static_cast<int>(share % wave::Left::kShares),
                                                 static_cast<int>(quad % kTileQuads * 2 + word));
  }

  [[nodiscard]] VARVE_DEVICE std::uint32_t* pair(std::int64_t row, unsigned quad, unsigned word) const {
    return reinterpret_cast<std::uint32_t*>(values + row * pitch + term_of(quad, word));
  }
};

/// Rounds an input of [rows, columns], in scratch memory. For `runs_beside`, see wave::run_beside.
RoundedRows round_input(Context& context, const Input& input, int rows, int columns,
                        bool runs_beside = false);

}  // namespace varve::gpu::VARVE_TARGET
