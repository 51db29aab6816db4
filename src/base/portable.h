// Marks for code that is compiled for the host and for a GPU alike.
#pragma once

#if defined(__CUDACC__) || defined(__HIP__)
#define VARVE_PORTABLE __host__ __device__ inline __attribute__((always_inline))
#define VARVE_PRAGMA(text) _Pragma(#text)
#define VARVE_UNROLL VARVE_PRAGMA(unroll)
#define VARVE_UNROLL_BY(count) VARVE_PRAGMA(unroll count)
#else
#define VARVE_PORTABLE inline
#define VARVE_UNROLL
#define VARVE_UNROLL_BY(count)
#endif

namespace varve {

template <class T>
VARVE_PORTABLE constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
VARVE_PORTABLE constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

template <class To, class From>
VARVE_PORTABLE To bits_as(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  __builtin_memcpy(static_cast<void*>(&result), &value, sizeof(To));
  return result;
}

}  // namespace varve
