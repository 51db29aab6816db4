// Stands in for the back end in a build without a GPU compiler.
#include "gpu/backend.h"
#include "varve/error.h"

namespace varve::gpu {

std::vector<Card> cards() { return {}; }

std::unique_ptr<ops::Backend> make_backend(int /*index*/) {
  throw Error(
      "this build of Varve has no CUDA back end",
      "use --device cpu, or install the NVIDIA driver and start Varve with ./run, which then builds it");
}

}  // namespace varve::gpu
