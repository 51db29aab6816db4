// wave/panel.h on Hopper, whose four waves multiply as one and read the panel straight from shared memory.
#pragma once

namespace varve::gpu::VARVE_TARGET::wave {

VARVE_DEVICE void publish_panel() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// The instruction names each sum, so there is one text for each number of lines.
#define VARVE_SUMS_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define VARVE_SUMS_64 \
  VARVE_SUMS_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define VARVE_SUMS_96 \
  VARVE_SUMS_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define VARVE_SUMS_128 \
  VARVE_SUMS_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define VARVE_TILE(n)                                                                             \
  "+f"(sums[n].value[0]), "+f"(sums[n].value[1]), "+f"(sums[n].value[2]), "+f"(sums[n].value[3]), \
      "+f"(sums[n].value[4]), "+f"(sums[n].value[5]), "+f"(sums[n].value[6]), "+f"(sums[n].value[7])
#define VARVE_ALL_TILES                                                                                    \
  VARVE_TILE(0), VARVE_TILE(1), VARVE_TILE(2), VARVE_TILE(3), VARVE_TILE(4), VARVE_TILE(5), VARVE_TILE(6), \
      VARVE_TILE(7)
#define VARVE_PRODUCT(lines)                                                                     \
  if constexpr (kLines == (lines))                                                               \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #lines "k16.f32.f16.f16 {" VARVE_SUMS_##lines \
               "}, "                                                                             \
               "{%64, %65, %66, %67}, %68, 1, 1, 1, 0;"                                          \
               : VARVE_ALL_TILES                                                                 \
               : "r"(left.words[0]), "r"(left.words[1]), "r"(left.words[2]), "r"(left.words[3]), \
                 "l"(descriptor))

template <int kLines>
VARVE_DEVICE void start_product(PanelSums& sums, const Left& left, std::uint64_t descriptor) {
  VARVE_PRODUCT(32);
  VARVE_PRODUCT(64);
  VARVE_PRODUCT(96);
  VARVE_PRODUCT(128);
}

/// Keeps the compiler from moving a use of the sums across the products, which run in the background.
VARVE_DEVICE void pin(PanelSums& sums) { asm volatile("" : VARVE_ALL_TILES::"memory"); }

#undef VARVE_PRODUCT
#undef VARVE_ALL_TILES
#undef VARVE_TILE
#undef VARVE_SUMS_128
#undef VARVE_SUMS_96
#undef VARVE_SUMS_64
#undef VARVE_SUMS_32

/// With `kIsStaggered`, each factor is made while the product before it runs.
template <int kLines, int kSteps, bool kIsStaggered, class Make>
VARVE_DEVICE void multiply_lines(PanelSums& sums, const Make& factor, const Panel& panel) {
  // In units of 16 bytes: the address, and from bit 32 the distance between eights of lines. Bit 62 is the
  // swizzle.
  constexpr std::uint64_t kLayout = 1ULL << 62 | 64ULL << 32 | 1ULL << 16;
  const unsigned start = shared_address(panel.memory) % (1U << 18) / kCopyBytes;
  VARVE_UNROLL
  for (int k = 0; k < kSteps; ++k) {
    Left left = factor(k);
    if (kIsStaggered)
      asm volatile("" : "+r"(left.words[0]), "+r"(left.words[1]), "+r"(left.words[2]), "+r"(left.words[3]));
    if (kIsStaggered || k == 0) asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    const std::uint64_t descriptor = kLayout | (start + k / 4 * 8 * panel.lines + k % 4 * 2);
    start_product<kLines>(sums, left, descriptor);
    if (kIsStaggered && k + 1 < kSteps)
      asm volatile("wgmma.commit_group.sync.aligned;\n\twgmma.wait_group.sync.aligned 3;" ::: "memory");
  }
  asm volatile("wgmma.commit_group.sync.aligned;\n\twgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);
}

/// `multiply_panel` with `factor(k)` for the factors.
template <int kSteps, bool kIsStaggered, class Make>
VARVE_DEVICE void multiply_panel_by(PanelSums& sums, const Make& factor, const Panel& panel, int used) {
  if (used > 96) {
    multiply_lines<128, kSteps, kIsStaggered>(sums, factor, panel);
  } else if (used > 64) {
    multiply_lines<96, kSteps, kIsStaggered>(sums, factor, panel);
  } else if (used > 32) {
    multiply_lines<64, kSteps, kIsStaggered>(sums, factor, panel);
  } else {
    multiply_lines<32, kSteps, kIsStaggered>(sums, factor, panel);
  }
}

template <int kSteps>
VARVE_DEVICE void multiply_panel(PanelSums& sums, Left (&factors)[kSteps], const Panel& panel, int used) {
  multiply_panel_by<kSteps, false>(sums, [&](int k) { return factors[k]; }, panel, used);
}

}  // namespace varve::gpu::VARVE_TARGET::wave
