// Copies a decode step's inputs from the host. Within a graph, a kernel does that several microseconds sooner
// than the copy engine.
#include "backends/gpu/kernels/ops.h"
#include "backends/gpu/wave/wave.h"

namespace varve::gpu::VARVE_TARGET {
#ifdef VARVE_AMD

// An AMD GPU may give a kernel what an earlier one cached of the host's memory.
void fetch_inputs(Stream& stream, void* device, const void* staging, std::size_t bytes) {
  stream.copy(device, staging, bytes);
}

#else
namespace {

constexpr int kThreads = 256;

struct Arguments {
  wave::Piece* to;
  const wave::Piece* from;
  int pieces;
};

VARVE_KERNEL(kThreads, 1) void fetch_pieces(Arguments a) {
  wave::await_inputs();
  if (const int piece = wave::block_x() * kThreads + wave::thread(); piece < a.pieces)
    a.to[piece] = a.from[piece];
}

}  // namespace

void fetch_inputs(Stream& stream, void* device, const void* staging, std::size_t bytes) {
  const std::uintptr_t all_bits =
      reinterpret_cast<std::uintptr_t>(device) | reinterpret_cast<std::uintptr_t>(staging) | bytes;
  if (all_bits % wave::kCopyBytes != 0) return stream.copy(device, staging, bytes);
  const auto pieces = static_cast<int>(bytes / wave::kCopyBytes);
  stream.launch(fetch_pieces,
                {.blocks = {ceil_div(pieces, kThreads)}, .threads = kThreads, .ends_first = true},
                {static_cast<wave::Piece*>(device), static_cast<const wave::Piece*>(staging), pieces});
}

#endif
}  // namespace varve::gpu::VARVE_TARGET
