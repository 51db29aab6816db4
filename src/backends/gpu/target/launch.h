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
  /// Leaves the first-level cache all that shared memory does not need. Its size bounds the loads in flight.
  bool wants_cache = false;
  bool is_aside = false;  ///< See Stream::fork.
  /// Keeps the next kernel from starting early, so that it may read the results before it waits.
  bool ends_first = false;
};

}  // namespace varve::gpu
