#include "gpu/kernels/streams/up_mix.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr int kThreads = 128;

struct Activation {
  Lowered lowered;
  UpMix mix;
  Half* hidden;
  float* write_weights;
};

/// A wave takes a row.
VARVE_KERNEL(kThreads, 1) void activate_rows(Activation a) {
  wave::await_inputs();
  const std::int64_t row = wave::block_x() * (kThreads / wave::kLanes) + wave::index();
  if (row >= a.mix.rows) return;
  const Input input{.values = a.lowered.values + row * a.mix.up.columns,
                    .kind = Input::Kind::kSilu,
                    .scale = 1 / static_cast<float>(a.mix.streams)};
  for (int quad = wave::lane(); 4 * quad < a.mix.pitch; quad += wave::kLanes) {
    const Quad x = 4 * quad < a.mix.up.columns ? input.read(quad) : Quad{};
    store_pack<2>(reinterpret_cast<std::uint32_t*>(a.hidden + a.mix.hidden_index(row, 4 * quad)),
                  {{wave::pack_halves(x[0], x[1]), wave::pack_halves(x[2], x[3])}});
  }
  if (a.lowered.injected == nullptr || wave::lane() >= a.mix.streams) return;
  const std::int64_t at = row * a.mix.streams + wave::lane();
  a.write_weights[at] = 2 * wave::sigmoid(a.lowered.injected[at] * input.scale);
}

struct Floats {
  float* values;

  VARVE_DEVICE void store(std::int64_t index, const Quad& x) const { store_pack(values + index, x); }
};

}  // namespace

UpMix activate(Context& context, int rows, const ops::ReadStreams& op, const Lowered& lowered) {
  const int pitch = round_up(op.up.columns, +mixing::kSliceTerms);
  UpMix mix{rows, op.streams, op.width, op.up, nullptr, pitch, op.residual, lowered.scales, op.gain};
  auto* hidden = context.scratch<Half>(mix.hidden_size());
  mix.hidden = hidden;
  context.stream.launch(activate_rows, {{ceil_div(rows, kThreads / wave::kLanes)}, kThreads},
                        {lowered, mix, hidden, op.write_weights});
  return mix;
}

void up_mix(Context& context, const UpMix& mix, float* output) {
  mixing::launch(context, mix, Floats{output});
}

}  // namespace varve::gpu::VARVE_TARGET
