// Each op's launcher. It checks the shapes, takes scratch memory and queues kernels.
//
// For decode rows a launch is recorded and replayed at any position, so its grid and arguments depend only
// on the op and on the step's size.
#pragma once

#include "backends/gpu/runtime/context.h"
#include "ops/backend.h"

namespace varve::gpu::VARVE_TARGET {

void launch(Context& context, const ops::Step& step, const ops::Linear& op);
void launch(Context& context, const ops::Step& step, const ops::FillStreams& op);
void launch(Context& context, const ops::Step& step, const ops::AddRmsNorm& op);
void launch(Context& context, const ops::Step& step, const ops::HyperConnection& op);
void launch(Context& context, const ops::Step& step, const ops::MixNgrams& op);
void launch(Context& context, const ops::Step& step, const ops::DeltaNet& op);
void launch(Context& context, const ops::Step& step, const ops::SelectBlocks& op);
void launch(Context& context, const ops::Step& step, const ops::Attend& op);
void launch(Context& context, const ops::Step& step, const ops::Route& op);
void launch(Context& context, const ops::Step& step, const ops::Experts& op);
void launch(Context& context, const ops::Step& step, const ops::CommitDrafts& op);
void launch(Context& context, const ops::Step& step, const ops::KeepRows& op);
void launch(Context& context, const ops::Step& step, const ops::JoinDraft& op);
void launch(Context& context, const ops::Step& step, const ops::TopLogits& op);
void launch(Context& context, const ops::Step& step, const ops::DrawTokens& op);
void launch(Context& context, const ops::Step& step, const ops::EmbedTokens& op);
void launch(Context& context, const ops::Step& step, const ops::AcceptDrafts& op);
void launch(Context& context, const ops::Step& step, const ops::LayerNorm& op);
void launch(Context& context, const ops::Step& step, const ops::Gelu& op);
void launch(Context& context, const ops::Step& step, const ops::AttendImage& op);
void launch(Context& context, const ops::Step& step, const ops::Timestamp& op);

/// Launches an op whose kernels also do the work that the op before has deferred, with the same bits. The two
/// ops then count as one, so the scratch memory of the first is still there. If it cannot, it launches
/// nothing and returns false.
bool launch_merged(Context& context, const ops::Step& step, const ops::AddRmsNorm& op);
bool launch_merged(Context& context, const ops::Step& step, const ops::HyperConnection& op);
bool launch_merged(Context& context, const ops::Step& step, const ops::Experts& op);
template <class Op>
bool launch_merged(Context& /*context*/, const ops::Step& /*step*/, const Op& /*op*/) {
  return false;
}

/// Stream::copy, for staging memory that a graph reads.
void fetch_inputs(Stream& stream, void* device, const void* staging, std::size_t bytes);

ops::DeviceLimits measure_limits(Stream& stream, std::int64_t room);

}  // namespace varve::gpu::VARVE_TARGET
