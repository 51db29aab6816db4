#pragma once

namespace varve::gpu {

struct Grid {
  int x = 1;
  int y = 1;
  int z = 1;
};

struct Launch {
  Grid blocks;
  int threads = 0;  ///< A multiple of wave::kLanes.
  int shared_bytes = 0;
};

}  // namespace varve::gpu
