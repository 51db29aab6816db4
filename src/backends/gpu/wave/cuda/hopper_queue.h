// wave/copy_queue.h on Hopper, whose copy engine takes a span in one instruction. So the copies cost the
// lanes nothing, and other loads do not queue behind them.
#pragma once

namespace varve::gpu::VARVE_TARGET::wave {

class CopyQueue {
 public:
  VARVE_DEVICE CopyQueue(QueueMemory& memory, int /*depth*/, int span_bits)
      : arrivals_(shared_address(memory.arrivals)), leads_((lane() << span_bits) % kLanes == 0) {
    if (lane() < kMostQueueDepth)
      asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(arrival(lane())), "r"(1 << span_bits)
                   : "memory");
    order_stores();
    sync_wave();
  }

  VARVE_DEVICE static void order_stores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

  VARVE_DEVICE void start(int slot, std::uint8_t* stage, const std::uint8_t* source, int bytes) const {
    if (!leads_) return;
    const int offset = offset_in_piece(source);
    const int size = bytes > 0 ? (offset + bytes + kCopyBytes - 1) & -kCopyBytes : 0;
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(arrival(slot)), "r"(size)
                 : "memory");
    if (size == 0) return;
    // Weights are read once a step. They would push all else out of the L2 cache, the kernels' code included.
    constexpr std::uint64_t kEvictFirst = 0x12F0000000000000;
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, "
        "[%3], %4;" ::"r"(shared_address(stage)),
        "l"(source - offset), "r"(size), "r"(arrival(slot)), "l"(kEvictFirst)
        : "memory");
  }

  VARVE_DEVICE static void skip() {}
  VARVE_DEVICE void peek() const { wait_for(0); }

  VARVE_DEVICE void await(int slot) {
    wait_for(slot);
    parities_ ^= 1U << slot;
  }

 private:
  VARVE_DEVICE void wait_for(int slot) const {
    asm volatile(
        "{\n\t.reg .pred landed;\n"
        "again:\n\tmbarrier.try_wait.parity.shared::cta.b64 landed, [%0], %1;\n\t@!landed bra again;\n}" ::
            "r"(arrival(slot)),
        "r"(parities_ >> slot & 1)
        : "memory");
  }

  [[nodiscard]] VARVE_DEVICE unsigned arrival(int slot) const { return arrivals_ + 8 * slot; }

  unsigned arrivals_;
  bool leads_;  ///< Whether this lane is the first of a span's.
  unsigned parities_ = 0;
};

}  // namespace varve::gpu::VARVE_TARGET::wave
