#pragma once

#include "engine/executor/model_runner.h"

namespace varve::engine {

/// Ranks the experts by a sample of common tokens, and fills this process's expert caches with the busiest.
/// It is for a model that has no saved ranking. No sequence may be open. `on_round` may throw to stop.
void warm_expert_caches(ModelRunner& runner, FunctionRef<void()> on_round);

}  // namespace varve::engine
