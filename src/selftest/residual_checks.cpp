// Checks of the ops around the residual: its norms, the n-gram mix, the delta net and the MTP block's input.
#include <utility>

#include "selftest/checks.h"

namespace varve::selftest {
namespace {

using ops::RowKind;
using quant::Type;

constexpr int kHcCount = 4;
constexpr int kWidth = 256;
constexpr int kAll = kHcCount * kWidth;
constexpr int kConvKernel = 4;

/// Runs an op on the residual of a lone row, in one graph with the routing and the experts that make its
/// pending output. A GPU merges their kernels.
template <class Op>
void run_after_experts(Workbench& bench, Op op) {
  constexpr int kExperts = 6;
  constexpr int kUsed = 3;
  constexpr int kHidden = 32;
  const RandomMatrix gate(Type::F32, kHidden, op.width, 11, kExperts);
  const RandomMatrix up(Type::F32, kHidden, op.width, 12, kExperts);
  const RandomMatrix down(Type::F32, op.width, kHidden, 13, kExperts);
  const ops::FeedForward stack{bench.place(gate), bench.place(up), bench.place(down)};
  const ops::Route route{kExperts,
                         bench.copy(random_values(kExperts, 14)),
                         {kUsed, bench.blank<std::int32_t>(kUsed), bench.blank(kUsed)}};
  const ops::Experts experts{.input = bench.copy(random_values(op.width, 15)),
                             .routed = stack,
                             .routing = route.routing,
                             .shared = stack[0],
                             .shared_logit = bench.copy(random_values(1, 16)),
                             .output = bench.blank(op.width)};
  op.write.output = experts.output;
  const ops::Step step{RowKind::kDecode, 1};
  bench.run_graph([&] {
    bench->run(step, route);
    bench->run(step, experts);
    bench->run(step, op);
  });
}

std::vector<Output> read_residual(Workbench& bench, RowKind kind, int size, bool follows_experts = false) {
  const int count = size * kAll;
  const ops::AddRmsNorm op{.width = kAll,
                           .epsilon = kEpsilon,
                           .residual = bench.copy(random_values(count, 1)),
                           .write = {bench.copy(random_values(count, 2))},
                           .norm_weight = bench.copy(random_norm_weights(kAll, 3)),
                           .output = bench.blank(count)};
  follows_experts ? run_after_experts(bench, op) : bench->run({kind, size}, op);
  return {{bench.read(op.residual, count), kAll, kFloatError},
          {bench.read(op.output, count), kAll, kFloatError}};
}

std::vector<Output> mix_hyper_connection(Workbench& bench, RowKind kind, int size, Type type,
                                         bool follows_experts = false) {
  constexpr int kRank = 320;
  // A GPU cuts a prefill's product into parts where the width allows, as that of published models does.
  const int width = kind == RowKind::kPrefill && type != Type::IQ4_NL ? 2 * kWidth : kWidth;
  const int all = kHcCount * width;
  const RandomMatrix down(type, kRank, all, 1);
  const RandomMatrix up(type, all, kRank, 2);
  const RandomMatrix inject(Type::BF16, kHcCount, all, 3);
  const ops::HyperConnection op{.hc_count = kHcCount,
                                .width = width,
                                .epsilon = kEpsilon,
                                .residual = bench.copy(random_values(size * all, 4)),
                                .write = {bench.copy(random_values(size * width, 5)),
                                          bench.copy(random_norm_weights(size * kHcCount, 6))},
                                .norm_weight = bench.copy(random_values(all, 7, 0.5F, 2)),
                                .down = bench.place(down),
                                .up = bench.place(up),
                                .inject = bench.place(inject),
                                .output = bench.blank(size * width),
                                .write_weights = bench.blank(size * kHcCount)};
  follows_experts ? run_after_experts(bench, op) : bench->run({kind, size}, op);
  const double tolerance = quant::is_float(type) ? kF16Error : kInt8Error;
  return {{bench.read(op.residual, size * all), width, kFloatError},
          {bench.read(op.output, size * width), width, tolerance},
          {bench.read(op.write_weights, size * kHcCount), kHcCount, tolerance}};
}

std::vector<Output> mix_ngrams(Workbench& bench, RowKind kind) {
  constexpr int kDilation = 3;
  constexpr int kLength = ops::StateRing::length_for((kConvKernel - 1) * kDilation);
  ops::MixNgrams op{.hc_count = kHcCount,
                    .width = kWidth,
                    .conv_kernel = kConvKernel,
                    .dilation = kDilation,
                    .epsilon = kEpsilon,
                    .key_norm = bench.copy(random_norm_weights(kAll, 1)),
                    .query_norm = bench.copy(random_norm_weights(kAll, 2)),
                    .conv_norm = bench.copy(random_norm_weights(kAll, 3)),
                    .conv = bench.copy(random_values(kAll * kConvKernel, 4, 0.5F)),
                    .history = {bench.blank(kLength * kAll), kLength, kAll}};
  std::vector<Output> outputs;
  unsigned seed = 5;
  for (const Run& run : steps_of(kind)) {
    const auto rows = [&](int width) { return bench.copy(random_values(run.size * width, seed++)); };
    op.residual = rows(kAll);
    op.write = {rows(kWidth), rows(kHcCount)};
    op.key = rows(kAll);
    op.value = rows(kWidth);
    bench->run(bench.step(kind, {run}), op);
    // The gate takes a root near zero.
    outputs.push_back({bench.read(op.residual, run.size * kAll), kAll, 5 * kFloatError});
  }
  return outputs;
}

std::vector<Output> delta_net(Workbench& bench, RowKind kind) {
  constexpr int kHeadDim = 128;
  constexpr int kHeads = 4;
  constexpr int kValues = kHeads * kHeadDim;
  constexpr int kLength = ops::StateRing::length_for(kConvKernel - 1);
  ops::DeltaNet op{.key_heads = 2,
                   .value_heads = kHeads,
                   .head_dim = kHeadDim,
                   .conv_kernel = kConvKernel,
                   .epsilon = kEpsilon,
                   .decay_rate = bench.copy(random_values(kHeads, 1, 0.01F, -0.05F)),
                   .alpha_bias = bench.copy(random_values(kHeads, 2)),
                   .norm_weight = bench.copy(random_norm_weights(kHeadDim, 3)),
                   .state = bench.blank(kValues * kHeadDim),
                   .draft_log = bench.blank(kHeads * ops::DraftLog::size(kHeadDim))};
  op.conv = bench.copy(random_values(op.channels() * kConvKernel, 4, 0.5F));
  op.history = {bench.blank(kLength * op.channels()), kLength, op.channels()};
  // An output of the chunked form passes through four products in a row.
  const double tolerance = kind == RowKind::kPrefill ? 4 * kF16Error : kFloatError;
  std::vector<Output> outputs;
  unsigned seed = 5;
  int uncommitted = 0;
  for (Run run : steps_of(kind)) {
    if (kind == RowKind::kDecode) run.drafts = run.position > 0 ? run.size : run.size - 1;
    run.uncommitted = std::exchange(uncommitted, run.drafts);
    const auto rows = [&](int width) { return bench.copy(random_values(run.size * width, seed++)); };
    op.qkv = rows(op.channels());
    op.z = rows(kValues);
    op.alpha = rows(kHeads);
    op.beta = rows(kHeads);
    op.output = bench.blank(run.size * kValues);
    bench->run(bench.step(kind, {run}), op);
    outputs.push_back({bench.read(op.output, run.size * kValues), kValues, tolerance});
  }
  if (uncommitted > 0)
    bench->run({kind, uncommitted}, ops::CommitDrafts{kHeads, kHeadDim, op.state, op.draft_log});
  outputs.push_back({bench.read(op.state, kValues * kHeadDim), kHeadDim * kHeadDim, tolerance});
  return outputs;
}

/// Decode rows take their hidden states from the ring.
std::vector<Output> join_draft(Workbench& bench, RowKind kind) {
  constexpr int kLength = ops::StateRing::length_for(0);
  const int size = rows_of(kind);
  const ops::Step step = bench.step(kind, {{1, kLength - 1, size}});
  ops::JoinDraft op{.hc_count = kHcCount,
                    .width = kWidth,
                    .epsilon = kEpsilon,
                    .embedding = bench.copy(random_values(size * kWidth, 1)),
                    .hidden = bench.copy(random_values(size * kAll, 2)),
                    .history = {bench.blank(2 * kLength * kAll), kLength, kAll},
                    .embedding_norm = bench.copy(random_norm_weights(kWidth, 3)),
                    .hidden_norm = bench.copy(random_norm_weights(kAll, 4)),
                    .output = bench.blank(2 * size * kAll)};
  if (kind == RowKind::kDecode)
    bench->run(step, ops::KeepRows{std::exchange(op.hidden, nullptr), op.history});
  bench->run(step, op);
  return {{bench.read(op.output, 2 * size * kAll), 2 * kWidth, kFloatError}};
}

std::vector<Output> fill_streams(Workbench& bench) {
  const int size = rows_of(RowKind::kPrefill);
  const ops::FillStreams op{kHcCount, kWidth, bench.copy(random_values(size * kWidth, 1)),
                            bench.blank(size * kAll)};
  bench->run({RowKind::kPrefill, size}, op);
  return {{bench.read(op.residual, size * kAll)}};
}

}  // namespace

void add_residual_checks(std::vector<Check>& checks, RowKind kind, const Workload& workload) {
  if (kind == RowKind::kPrefill) checks.push_back({name_of("FillStreams", kind), fill_streams});
  checks.push_back({name_of("AddRmsNorm", kind),
                    [=](Workbench& bench) { return read_residual(bench, kind, rows_of(kind)); }});
  const bool has_experts = !workload.expert_types.empty();
  if (kind == RowKind::kDecode && has_experts) {
    checks.push_back({name_of("AddRmsNorm", kind, "merged"),
                      [=](Workbench& bench) { return read_residual(bench, kind, 1, true); }});
  }
  // Two types have kernels of their own, and the third stands for all others.
  std::set<Type> read_types;
  for (const Type type : workload.hyper_connection_types)
    read_types.insert(type == Type::BF16 || type == Type::Q8_0 ? type : Type::IQ4_NL);
  for (const Type type : read_types) {
    const std::string variant(quant::name_of(type));
    checks.push_back({name_of("HyperConnection", kind, variant), [=](Workbench& bench) {
                        return mix_hyper_connection(bench, kind, rows_of(kind), type);
                      }});
    // A GPU has another kernel for a single row.
    if (kind == RowKind::kPrefill || type == Type::IQ4_NL) continue;
    checks.push_back({name_of("HyperConnection", kind, variant + ", one row"),
                      [=](Workbench& bench) { return mix_hyper_connection(bench, kind, 1, type); }});
    if (!has_experts) continue;
    checks.push_back({name_of("HyperConnection", kind, variant + ", merged"),
                      [=](Workbench& bench) { return mix_hyper_connection(bench, kind, 1, type, true); }});
  }
  if (workload.mixes_ngrams)
    checks.push_back({name_of("MixNgrams", kind), [=](Workbench& bench) { return mix_ngrams(bench, kind); }});
  checks.push_back({name_of("DeltaNet", kind), [=](Workbench& bench) { return delta_net(bench, kind); }});
  if (workload.drafts)
    checks.push_back({name_of("JoinDraft", kind), [=](Workbench& bench) { return join_draft(bench, kind); }});
}

}  // namespace varve::selftest
