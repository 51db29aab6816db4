// The primitives of wave.h where the kernels come as a module, and the host's compiler builds only the code
// that launches them. It compiles the kernels too, but they are there only to give each an address.
#pragma once

#include <cmath>
#include <cstdlib>

#define VARVE_DEVICE inline
#define VARVE_KERNEL(threads, blocks)
#define VARVE_ARGUMENT(Type) const Type

/// Since it never returns, the compiler drops the rest of the kernel.
#define VARVE_ONLY_ON_GPU(Result, name)                   \
  template <auto... kChoices, class... Arguments>         \
  [[noreturn]] Result name(const Arguments&... /*all*/) { \
    std::abort();                                         \
  }

/// The same for a primitive whose result has the type of its first argument.
#define VARVE_ONLY_ON_GPU_FOR_ANY(name)                              \
  template <auto... kChoices, class T, class... Arguments>           \
  [[noreturn]] T name(T /*value*/, const Arguments&... /*others*/) { \
    std::abort();                                                    \
  }

namespace varve::gpu::VARVE_TARGET::wave {

using Piece = Pack<std::uint32_t, kCopyBytes / 4>;
using ScaledCodes = Pack<std::uint32_t, 2>;

template <class T = std::uint8_t>
[[noreturn]] T* shared() {
  std::abort();
}

template <class T>
[[noreturn]] const T& in_place(const T& /*argument*/) {
  std::abort();
}

template <class T>
[[noreturn]] const T& reread(const T& /*argument*/) {
  std::abort();
}

// clang-format off
VARVE_ONLY_ON_GPU(int, thread)
VARVE_ONLY_ON_GPU(int, threads)
VARVE_ONLY_ON_GPU(int, block_x)
VARVE_ONLY_ON_GPU(int, block_y)
VARVE_ONLY_ON_GPU(int, block_z)
VARVE_ONLY_ON_GPU(int, blocks_x)
VARVE_ONLY_ON_GPU(void, sync_block)
VARVE_ONLY_ON_GPU(void, sync_wave)
VARVE_ONLY_ON_GPU_FOR_ANY(in_global)
VARVE_ONLY_ON_GPU_FOR_ANY(settled)
VARVE_ONLY_ON_GPU_FOR_ANY(settled_shared)
VARVE_ONLY_ON_GPU(void, await_inputs)
VARVE_ONLY_ON_GPU(void, start_next)
VARVE_ONLY_ON_GPU(void, run_beside)
VARVE_ONLY_ON_GPU(int, uniform)
VARVE_ONLY_ON_GPU(int, block_uniform)
VARVE_ONLY_ON_GPU(int, atomic_add)
VARVE_ONLY_ON_GPU(int, count_bits)
VARVE_ONLY_ON_GPU(int, dot4)
VARVE_ONLY_ON_GPU(float, dot2)
VARVE_ONLY_ON_GPU(float, fast_exp2)
VARVE_ONLY_ON_GPU(float, fast_exp)
VARVE_ONLY_ON_GPU(float, fast_reciprocal)
VARVE_ONLY_ON_GPU(float, fast_rsqrt)
VARVE_ONLY_ON_GPU(std::uint32_t, pack_halves)
VARVE_ONLY_ON_GPU(ScaledCodes, scale_codes)
VARVE_ONLY_ON_GPU(Piece, load_once)
VARVE_ONLY_ON_GPU(void, copy_async)
VARVE_ONLY_ON_GPU(void, commit_copies)
VARVE_ONLY_ON_GPU(void, await_copies)
VARVE_ONLY_ON_GPU(void, prefetch)
VARVE_ONLY_ON_GPU(void, prefetch_range)
[[noreturn]] inline void store_once(float* /*at*/, const Pack<float, 4>& /*values*/) { std::abort(); }

VARVE_ONLY_ON_GPU(void, signal_host)
VARVE_ONLY_ON_GPU(std::uint32_t, poll_host)
VARVE_ONLY_ON_GPU(void, yield_to_host)
VARVE_ONLY_ON_GPU(std::int32_t, read_host)
VARVE_ONLY_ON_GPU(void, fence_gpu)
VARVE_ONLY_ON_GPU(std::int64_t, ticks)

#ifdef VARVE_AMD
namespace isa {
VARVE_ONLY_ON_GPU(std::uint32_t, pick_bytes)
VARVE_ONLY_ON_GPU_FOR_ANY(read_lane)
VARVE_ONLY_ON_GPU_FOR_ANY(read_in_quad)
VARVE_ONLY_ON_GPU_FOR_ANY(read_xor)
VARVE_ONLY_ON_GPU(std::uint64_t, ballot)
VARVE_ONLY_ON_GPU(void, wmma)
}  // namespace isa
#else
VARVE_ONLY_ON_GPU_FOR_ANY(shuffle)
VARVE_ONLY_ON_GPU_FOR_ANY(shuffle_xor)
VARVE_ONLY_ON_GPU(std::uint32_t, ballot)
VARVE_ONLY_ON_GPU(std::uint32_t, max_unsigned)
VARVE_ONLY_ON_GPU(void, multiply_add)
VARVE_ONLY_ON_GPU(void, multiply_bytes)
#endif
// clang-format on

}  // namespace varve::gpu::VARVE_TARGET::wave

// The layout of tiles decides the size of some launches.
#ifdef VARVE_AMD
#include "backends/gpu/wave/amd/waves.h"
#else
#include "backends/gpu/target/fragments.h"

namespace varve::gpu::VARVE_TARGET::wave {

template <Side kSide, bool kTransposed = false, class Locator>
[[noreturn]] Factor<kSide> load_factor_from(const Locator& /*piece_at*/) {
  std::abort();
}

}  // namespace varve::gpu::VARVE_TARGET::wave
#endif
