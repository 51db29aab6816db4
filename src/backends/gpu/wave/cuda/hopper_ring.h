// A ring of stages in shared memory, which some waves of a block fill and others use, on Hopper. It comes
// after wave/wave.h.
#pragma once

namespace varve::gpu::VARVE_TARGET::wave {

/// Each wave has its own place in the ring, so it waits only for the stage that it needs next.
class Ring {
 public:
  /// `barriers` has two words for each stage.
  VARVE_DEVICE Ring(std::uint64_t* barriers, int depth)
      : barriers_(shared_address(barriers)), depth_(depth) {}

  /// One thread calls this, before a barrier of the block.
  VARVE_DEVICE void set_up(int filling_waves, int using_waves) const {
    VARVE_UNROLL_BY(1)
    for (int i = 0; i < 2 * depth_; ++i) {
      const int arrivals = i % 2 == 0 ? filling_waves * (kLanes + 1) : using_waves;
      asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barriers_ + 8 * i), "r"(arrivals)
                   : "memory");
    }
  }

  [[nodiscard]] VARVE_DEVICE int stage() const { return stage_; }

  /// Counts up to twice the depth. What is kept by this number lasts until the wave has used the whole ring
  /// once more.
  [[nodiscard]] VARVE_DEVICE int turn() const { return static_cast<int>(2 * stage_ + parity_); }

  VARVE_DEVICE void await_empty() const { wait_for(empty(), parity_ ^ 1); }

  /// Hands the stage over once the wave's copies have landed, with all that its first lane has stored, and
  /// moves on.
  VARVE_DEVICE void finish_filling() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(full()) : "memory");
    arrive(full());
    move_on();
  }

  VARVE_DEVICE void await_full() const { wait_for(full(), parity_); }

  VARVE_DEVICE void finish_using() {
    sync_wave();
    arrive(empty());
    move_on();
  }

 private:
  [[nodiscard]] VARVE_DEVICE unsigned full() const { return barriers_ + 16 * stage_; }
  [[nodiscard]] VARVE_DEVICE unsigned empty() const { return full() + 8; }

  VARVE_DEVICE static void wait_for(unsigned barrier, unsigned parity) {
    asm volatile(
        "{\n\t.reg .pred done;\n"
        "again:\n\tmbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n\t@!done bra again;\n}" ::"r"(
            barrier),
        "r"(parity)
        : "memory");
  }

  VARVE_DEVICE static void arrive(unsigned barrier) {
    if (lane() == 0) asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
  }

  VARVE_DEVICE void move_on() {
    if (++stage_ < depth_) return;
    stage_ = 0;
    parity_ ^= 1;
  }

  unsigned barriers_;
  int depth_;
  int stage_ = 0;
  unsigned parity_ = 0;
};

/// `copy_async` under a predicate, which takes no branch.
VARVE_DEVICE void copy_async_if(bool is_wanted, void* to, const void* from) {
  asm volatile(
      "{\n\t.reg .pred wanted;\n\tsetp.ne.b32 wanted, %2, 0;\n\t"
      "@wanted cp.async.cg.shared.global.L2::128B [%0], [%1], 16;\n}" ::"r"(shared_address(to)),
      "l"(from), "r"(int{is_wanted})
      : "memory");
}

/// `copy_async` for one float.
VARVE_DEVICE void copy_float_async(float* to, const float* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)), "l"(from) : "memory");
}

/// Four adjacent waves call one of these together. They give registers to the block's other waves, or take
/// them.
template <int kEach>
VARVE_DEVICE void lower_registers_to() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kEach));
}

template <int kEach>
VARVE_DEVICE void raise_registers_to() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kEach));
}

}  // namespace varve::gpu::VARVE_TARGET::wave
