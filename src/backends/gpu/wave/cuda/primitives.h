// The primitives of wave.h on NVIDIA GPUs, from sm_75 on.
#pragma once

#include <cuda_fp16.h>

#define VARVE_DEVICE __device__ __forceinline__
/// Declares a kernel, with its most threads and the blocks that a multiprocessor should have registers for.
#define VARVE_KERNEL(threads, blocks) __global__ __launch_bounds__(threads, blocks)
/// The kernel's argument. A kernel may index it and take its address without a copy.
#define VARVE_ARGUMENT(Type) const __grid_constant__ Type

namespace varve::gpu::VARVE_TARGET::wave {

VARVE_DEVICE int thread() { return static_cast<int>(threadIdx.x); }
VARVE_DEVICE int threads() { return static_cast<int>(blockDim.x); }
VARVE_DEVICE int block_x() { return static_cast<int>(blockIdx.x); }
VARVE_DEVICE int block_y() { return static_cast<int>(blockIdx.y); }
VARVE_DEVICE int block_z() { return static_cast<int>(blockIdx.z); }
VARVE_DEVICE int blocks_x() { return static_cast<int>(gridDim.x); }

/// The block's Launch::shared_bytes, not cleared.
template <class T = std::uint8_t>
VARVE_DEVICE T* shared() {
  extern __shared__ __align__(1024) std::uint8_t shared_memory[];
  return reinterpret_cast<T*>(shared_memory);
}

VARVE_DEVICE void sync_block() { __syncthreads(); }
/// Orders shared memory among the lanes of a wave.
VARVE_DEVICE void sync_wave() { __syncwarp(); }

/// The kernel's argument where it lies, for a kernel that reads so much of it that a compiler might copy it.
template <class T>
VARVE_DEVICE const T& in_place(const T& argument) {
  return argument;  // NOLINT(bugprone-return-const-ref-from-parameter): the kernel owns it
}

/// A part of the argument, read anew from here on. AMD's compiler would keep all that a long loop reads of it
/// in registers, and spill them.
template <class T>
VARVE_DEVICE const T& reread(const T& argument) {
  return in_place(argument);
}

/// Tells the compiler what it cannot see of a pointer.
template <class T>
VARVE_DEVICE T* in_global(T* at) {
  return at;
}

/// A 4-byte value, worked out by here. A compiler that would put that off, or lift its uses out of a loop,
/// and spill registers for it, cannot.
template <class T>
VARVE_DEVICE T settled(T value) {
  auto bits = bits_as<std::uint32_t>(value);
  asm volatile("" : "+r"(bits));
  return bits_as<T>(bits);
}

/// Waits for the kernel ahead to end, and lets the next one start. Every thread of every kernel calls it
/// once, before it returns, writes global memory, or reads what that kernel may write. Anything older it may
/// fetch first.
VARVE_DEVICE void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// Before `await_inputs`, lets the next kernel start at once, so that it can fetch its weights for longer.
/// Until its own wait, that one must then read nothing that the kernel ahead of this one writes either.
VARVE_DEVICE void start_next() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// In place of both, for a kernel that touches nothing that the one ahead writes, and writes nothing that it
/// reads. Only the last block waits, so that this kernel's end still implies that one's.
VARVE_DEVICE void run_beside() {
  start_next();
  if (blockIdx.x + 1 == gridDim.x && blockIdx.y + 1 == gridDim.y && blockIdx.z + 1 == gridDim.z)
    await_inputs();
}

constexpr unsigned kAllLanes = 0xFFFFFFFF;

/// These two take any 4-byte value.
template <class T>
VARVE_DEVICE T shuffle(T value, int from_lane) {
  return __shfl_sync(kAllLanes, value, from_lane);
}
template <class T>
VARVE_DEVICE T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(kAllLanes, value, mask);
}

/// A value that all lanes have. Told so, the compiler keeps what follows from it out of the lanes' registers.
VARVE_DEVICE int uniform(int value) { return shuffle(value, 0); }

/// The same for a value that the whole block has, which AMD's compiler can use too. There it is also
/// `settled`.
VARVE_DEVICE int block_uniform(int value) { return uniform(value); }

/// Bit i is lane i's vote.
VARVE_DEVICE std::uint32_t ballot(bool vote) { return __ballot_sync(kAllLanes, vote); }

VARVE_DEVICE std::uint32_t max_unsigned(std::uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
  for (int mask = kLanes / 2; mask > 0; mask /= 2) value = ::max(value, shuffle_xor(value, mask));
  return value;
#endif
}

/// In shared or global memory. Gives the value before.
VARVE_DEVICE int atomic_add(int* target, int value) { return atomicAdd(target, value); }

VARVE_DEVICE int count_bits(std::uint32_t bits) { return __popc(bits); }

/// sum + the dot product of four signed bytes with four others.
VARVE_DEVICE int dot4(std::uint32_t a, std::uint32_t b, int sum) {
  return __dp4a(static_cast<int>(a), static_cast<int>(b), sum);
}

/// A product of 8 x 16 signed bytes with 8 x 16 others. Lane 4 i + j gives word j of row i of each. To its
/// two sums are added the dot products of the left row i with the right rows 2 j and 2 j + 1.
VARVE_DEVICE void multiply_bytes(int (&sums)[2], std::uint32_t left, std::uint32_t right) {
  asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+r"(sums[0]), "+r"(sums[1])
      : "r"(left), "r"(right));
}

/// sum + the dot product of two f16 with two others.
VARVE_DEVICE float dot2(std::uint32_t a, std::uint32_t b, float sum) {
  const auto left = bits_as<Pack<Half, 2>>(a);
  const auto right = bits_as<Pack<Half, 2>>(b);
  return fmaf(from_f16(left[1]), from_f16(right[1]), fmaf(from_f16(left[0]), from_f16(right[0]), sum));
}

/// These are good to a few units in the last place, and take subnormals for zero.
VARVE_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
VARVE_DEVICE float fast_exp(float x) { return fast_exp2(x * 1.44269504F); }
VARVE_DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
VARVE_DEVICE float fast_rsqrt(float x) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Two f16 in a word, `low` first. Rounds as to_f16 does.
VARVE_DEVICE std::uint32_t pack_halves(float low, float high) {
#if __CUDA_ARCH__ >= 800
  std::uint32_t pair = 0;
  asm("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return to_f16(low) | std::uint32_t{to_f16(high)} << 16;
#endif
}

/// (code - kBias) * scale + offset for four signed bytes, in f16. `scale` and `offset` each hold their value
/// twice.
template <int kBias>
VARVE_DEVICE Pack<std::uint32_t, 2> scale_codes(std::uint32_t codes, std::uint32_t scale,
                                                std::uint32_t offset) {
  // The f16 with the bytes 0x64 and b is 1024 + b. Codes that have a bias are never negative.
  constexpr std::uint32_t kLift = kBias == 0 ? 0x80 : 0;
  const auto zero = bits_as<__half2>((0x6400 + kLift + kBias) * 0x10001U);
  const auto convert = [&](std::uint32_t selector) {
    const auto lifted = bits_as<__half2>(__byte_perm(codes ^ (kLift * 0x01010101U), 0x64646464, selector));
    return bits_as<std::uint32_t>(
        __hfma2(__hsub2(lifted, zero), bits_as<__half2>(scale), bits_as<__half2>(offset)));
  };
  return {{convert(0x4140), convert(0x4342)}};
}

VARVE_DEVICE unsigned shared_address(const void* at) {
  return static_cast<unsigned>(__cvta_generic_to_shared(at));
}

/// `settled` for a pointer into shared memory. Its address then lies in one register, to which each use adds
/// only a constant.
template <class T>
VARVE_DEVICE T* settled_shared(T* at) {
  return static_cast<T*>(__cvta_shared_to_generic(settled(shared_address(at))));
}

/// kCopyBytes on their way through registers.
using Piece = uint4;

/// Loads kCopyBytes that will not be wanted again soon, so that they leave the caches first.
VARVE_DEVICE Pack<std::uint32_t, 4> load_once(const void* at) {
  return bits_as<Pack<std::uint32_t, 4>>(__ldcs(static_cast<const uint4*>(at)));
}

VARVE_DEVICE void store_once(float* at, const Pack<float, 4>& values) {
  asm volatile("st.global.cs.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(at), "f"(values[0]), "f"(values[1]),
               "f"(values[2]), "f"(values[3])
               : "memory");
}

/// Starts to copy kCopyBytes, aligned, from global to shared memory; or zeros, if not `valid`.
VARVE_DEVICE void copy_async(void* to, const void* from, bool valid = true) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(valid ? kCopyBytes : 0)
               : "memory");
#else
  *static_cast<uint4*>(to) = valid ? *static_cast<const uint4*>(from) : uint4{};
#endif
}

/// Closes a batch of this thread's copies.
VARVE_DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all but the thread's last `kPending` batches. Other threads see the bytes after a barrier.
template <int kPending = 0>
VARVE_DEVICE void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

/// Asks for the line of global memory at this address to be brought into the L2 cache.
VARVE_DEVICE void prefetch(const void* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }

/// The same for a range that the whole wave names, both ends at multiples of kCopyBytes.
VARVE_DEVICE void prefetch_range(const std::uint8_t* at, int bytes) {
#if __CUDA_ARCH__ >= 900
  if (thread() % kLanes == 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(at), "r"(bytes));
#else
  constexpr int kLineBytes = 128;
  for (int i = thread() % kLanes * kLineBytes; i < bytes; i += kLanes * kLineBytes) prefetch(at + i);
#endif
}

}  // namespace varve::gpu::VARVE_TARGET::wave

#include "backends/gpu/target/fragments.h"

namespace varve::gpu::VARVE_TARGET::wave {

/// Loads a factor from shared memory. `piece_at(row, piece)` is the address of a row's first or second 8
/// values. A row is a line of terms, or one term of every line if `kTransposed`.
template <Side kSide, bool kTransposed = false, class Locator>
VARVE_DEVICE Factor<kSide> load_factor_from(const Locator& piece_at) {
  // Each 8 lanes name the rows of one 8 x 8 quarter, in the order of Factor::words.
  const int quarter = thread() % kLanes / 8;
  const bool rows_first = (kSide == Side::kLeft) != kTransposed;
  const int row = thread() % 8 + 8 * (rows_first ? quarter % 2 : quarter / 2);
  const unsigned address = shared_address(piece_at(row, rows_first ? quarter / 2 : quarter % 2));
  Factor<kSide> factor;
  auto& w = factor.words;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "r"(address)
                 : "memory");
  }
  return factor;
}

/// sums[i][j] += the dot product of the left factor's line i with the right factor's line j.
VARVE_DEVICE void multiply_add(Sums& sums, const Left& left, const Right& right) {
  VARVE_UNROLL
  for (int half = 0; half < 2; ++half) {
    float* c = sums.value + 4 * half;
    const std::uint32_t* a = left.words;
    const std::uint32_t* b = right.words + 2 * half;
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
    for (int k = 0; k < 2; ++k) {
      asm volatile(
          "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, "
          "%3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
    }
#endif
  }
}

}  // namespace varve::gpu::VARVE_TARGET::wave
