// ops::Attend for each kind of row. The shapes are already checked.
#pragma once

#include "gpu/context.h"
#include "ops/attention.h"

namespace varve::gpu::VARVE_TARGET::attention {

void attend_prompt(Context& context, const ops::Step& step, const ops::Attend& op);
void attend_generated(Context& context, const ops::Step& step, const ops::Attend& op);

}  // namespace varve::gpu::VARVE_TARGET::attention
