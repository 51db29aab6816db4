// The feed-forward block: gate and up, then down, each pick writing its own output; then their weighted sum.
#include <algorithm>

#include "backends/gpu/kernels/experts/grouping.h"
#include "backends/gpu/kernels/experts/misses.h"
#include "backends/gpu/kernels/experts/output_sum.h"
#include "backends/gpu/kernels/experts/route.h"
#include "backends/gpu/kernels/matmul/matvec.h"
#include "backends/gpu/kernels/ops.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

/// From here, sorting the picks takes as long as the shared network's first product.
constexpr int kSlowSortRows = 2048;

/// A network's three products, and their outputs for `count` rows or picks.
struct Stages {
  Stages(Context& context, const ops::FeedForward& network, std::int64_t count)
      : down{{network.down, context.scratch<float>(count * network.down.rows)}},
        gate_up{{network.gate, context.scratch<float>(count * network.gate.rows)},
                {network.up, context.scratch<float>(count * network.up.rows)}},
        hidden{.values = gate_up[0].output, .kind = Input::Kind::kSwiglu, .up = gate_up[1].output} {}

  ops::Projection down[1];
  ops::Projection gate_up[2];
  Input hidden;
};

Matvec product_of(const ops::Projection& projection, const Input& input, const Picks& picks = {},
                  bool follows_experts = false) {
  return {projection.weights, input, projection.output, picks, follows_experts};
}

/// Without `shared`, only the routed experts are multiplied.
void multiply_picks(Context& context, int rows, const ops::Experts& op, const Picks& picks,
                    const Stages& routed, const Stages* shared, Start start = Start::kAfter,
                    const ops::Route& route = {}) {
  const Input input{op.input};
  Matvec gate_up[4] = {product_of(routed.gate_up[0], input, picks),
                       product_of(routed.gate_up[1], input, picks)};
  Matvec down[2] = {product_of(routed.down[0], routed.hidden, picks, true)};
  if (shared != nullptr) {
    gate_up[2] = product_of(shared->gate_up[0], input);
    gate_up[3] = product_of(shared->gate_up[1], input);
    down[1] = product_of(shared->down[0], shared->hidden);
  }
  for (Matvec& product : gate_up) product.precedes_routing = op.routed.present();
  launch_matvecs(context, rows, gate_up, start, route);
  launch_matvecs(context, rows, down, start, route);
}

void multiply_offloaded(Context& context, int rows, const ops::Experts& op, const Stages& routed,
                        const Stages& shared) {
  const ops::Offload::Decode& layer = op.offload->decode;
  const Served served = serve_misses(context, rows, op);
  if (layer.overlaps) {
    multiply_picks(context, rows, op, {served.cached, op.routing.used}, routed, &shared, Start::kAside);
    context.stream.join();
  }
  const Picks fetched{.matrices = served.fetched, .slots = op.routing.used, .are_few = layer.overlaps};
  multiply_and_prefetch(context, op, [&] {
    multiply_picks(context, rows, op, fetched, routed, layer.overlaps ? nullptr : &shared);
  });
  collect_cpu_outputs(context, rows, op, served.cpu_tasks, nullptr, routed.down[0].output);
}

Grouping group_picks(Context& context, int rows, const ops::Experts& op, const Stages& routed) {
  const int tile_rows =
      std::min(matmul_tile_rows(context, routed.gate_up), matmul_tile_rows(context, routed.down));
  int thin_tile_rows = ops::kThinRows;
  for (const ops::Matrix& matrix : {op.routed.gate, op.routed.up, op.routed.down})
    thin_tile_rows = std::min(thin_tile_rows, matvec_tile_rows(context, matrix));
  return group_by_expert(context, op, rows, tile_rows, thin_tile_rows);
}

/// Returns the place of each pick in the routed outputs.
///
/// The shared network, the thinly used experts and the other experts each leave some of the GPU idle, so
/// they run side by side. The thin ones' picks are multiplied as if each were a decode row.
const std::int32_t* multiply_prefill(Context& context, int rows, const ops::Experts& op, const Stages& routed,
                                     const Stages& shared) {
  const bool has_shared = op.shared.present();
  const bool has_routed = op.routed.present();
  const bool has_thick = has_routed && rows > ops::kThinRows;
  const bool hides_sort = has_routed && rows >= kSlowSortRows;
  const RoundedRows input =
      round_input(context, {op.input}, rows, (has_shared ? op.shared : op.routed).gate.columns);
  const Grouping groups = has_routed ? group_picks(context, rows, op, routed) : Grouping{};
  const auto thick = [&](const RoundedRows& from, std::span<const ops::Projection> projections,
                         const std::int32_t* input_rows) {
    return Matmul{.input = from,
                  .rows = rows * op.routing.used,
                  .projections = projections,
                  .tiles = groups.tiles,
                  .tile_count = groups.tile_count,
                  .input_rows = input_rows,
                  .runs_beside = true};
  };

  const Picks thin{.tiles = groups.thin_tiles, .input_rows = groups.input_rows};
  const Matvec gate_up[] = {product_of(routed.gate_up[0], {op.input}, thin),
                            product_of(routed.gate_up[1], {op.input}, thin)};
  const Input shared_gated =
      has_shared
          ? launch_gated(
                context,
                {.input = input, .rows = rows, .projections = shared.gate_up, .runs_beside = hides_sort})
          : Input{};
  if (has_routed)
    launch_matvecs(context, groups.thin_count, gate_up,
                   has_shared && !hides_sort ? Start::kBeside : Start::kAfter);
  const Input gated =
      has_thick ? launch_gated(context, thick(input, routed.gate_up, groups.input_rows)) : Input{};

  // A row's f16 scale depends on all of its columns, which no block of the gated product has.
  const RoundedRows shared_hidden =
      has_shared ? round_input(context, shared_gated, rows, op.shared.gate.rows) : RoundedRows{};
  const RoundedRows hidden =
      has_thick ? round_input(context, gated, rows * op.routing.used, op.routed.gate.rows, has_shared)
                : RoundedRows{};

  const Matvec down[] = {product_of(routed.down[0], routed.hidden, {.tiles = groups.thin_tiles}, true)};
  if (has_shared) launch_matmul(context, {shared_hidden, rows, shared.down});
  if (has_routed)
    launch_matvecs(context, groups.thin_count, down, has_shared ? Start::kBeside : Start::kAfter);
  if (has_thick) launch_matmul(context, thick(hidden, routed.down, nullptr));

  if (op.offload != nullptr) {
    (*op.offload->prefill.host_work)();
    const ops::CpuExpertQueue& queue = op.offload->cpu_queue;
    collect_cpu_outputs(context, rows, op, {&queue.signals->task_count, queue.tasks}, groups.places,
                        routed.down[0].output);
  }
  return groups.places;
}

/// `route` has logits if the products are to do the routing.
void run_experts(Context& context, const ops::Step& step, const ops::Experts& op, const ops::Route& route) {
  const Stages routed(context, op.routed, std::int64_t{step.size} * op.routing.used);
  Stages shared(context, op.shared, step.size);
  // A dense model has nothing to add up.
  const bool is_dense = !op.routed.present() && op.shared_logit == nullptr;
  if (is_dense) shared.down[0].output = op.output;
  OutputSum sum{.rows = step.size,
                .width = std::max(op.routed.down.rows, op.shared.down.rows),
                .routing = op.routed.present() ? op.routing : ops::Routing{},
                .routed = routed.down[0].output,
                .shared = op.shared.present() ? shared.down[0].output : nullptr,
                .shared_logit = op.shared_logit,
                .output = op.output};
  if (step.kind == ops::RowKind::kPrefill) {
    sum.places = multiply_prefill(context, step.size, op, routed, shared);
  } else if (op.offload != nullptr) {
    multiply_offloaded(context, step.size, op, routed, shared);
  } else {
    multiply_picks(context, step.size, op, {op.routing.ids, op.routing.used}, routed, &shared, Start::kAfter,
                   route);
  }
  if (is_dense) return;
  step.kind == ops::RowKind::kDecode ? context.defer(sum) : sum.launch(context);
}

}  // namespace

void launch(Context& context, const ops::Step& step, const ops::Experts& op) {
  run_experts(context, step, op, {});
}

bool launch_merged(Context& context, const ops::Step& step, const ops::Experts& op) {
  if (step.kind != ops::RowKind::kDecode || step.size > 1 || !op.routed.present() || op.offload != nullptr)
    return false;
  const auto routes = context.take_deferred<RowRoutes>([&](const RowRoutes& deferred) {
    return deferred.rows == 1 && deferred.op.experts <= kMostMatvecExperts &&
           deferred.op.routing.ids == op.routing.ids && deferred.op.routing.used == op.routing.used;
  });
  if (routes) run_experts(context, step, op, routes->op);
  return routes.has_value();
}

}  // namespace varve::gpu::VARVE_TARGET
