#include "simulator/lanes.h"

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "base/half.h"

namespace varve::gpu::lanes {

constinit thread_local Place place;

const std::array<float, 1 << 16> half_values = [] {
  std::array<float, 1 << 16> values;
  for (std::size_t bits = 0; bits < values.size(); ++bits) values[bits] = from_f16(bits);
  return values;
}();

namespace {

using boost::context::fiber;

/// The lanes that reach every wave-wide call together.
constexpr int kLanes = 32;
constexpr int kCopyBytes = 16;
constexpr std::size_t kLanesMailBytes = std::size_t{kLanes} * kMailBytes;
/// With a power of two, the tops of all stacks would compete for the same few lines of the cache.
constexpr std::size_t kStackBytes = (64 << 10) + 7 * 64;
constexpr std::uint8_t kPoison = 0xFF;

enum class Halt : std::uint8_t { kWaveCall, kBarrier, kReturned };

struct Copy {
  void* to;
  const void* from;
  int batch;
};

struct Thread {
  fiber context;
  Halt halt = Halt::kWaveCall;
  std::source_location barrier;
  int input_waits = 0;
  int batches = 0;
  std::vector<Copy> copies;
};

struct alignas(128) SharedLine {
  std::uint8_t value[128];
};

struct Block {
  int wave_lanes = kLanes;
  // Two sets of slots, since a lane posts its next mail while others still read the last.
  alignas(16) std::array<std::byte, 2 * kLanesMailBytes> mail[2];
  int open_mail = 0;
  fiber scheduler;
  /// Where the fiber that has just stopped is to be kept.
  fiber* stopped = nullptr;
  boost::context::pooled_fixedsize_stack stacks{kStackBytes};
  std::vector<Thread> threads;
  std::vector<SharedLine> shared;
};

/// Unlike the block itself, a pointer to it needs no check for its first use.
constinit thread_local Block* block = nullptr;

Thread& self() { return block->threads[place.thread]; }

/// The fiber that runs after the current lane. A lane hands over to its neighbour, and not to the scheduler:
/// that halves the switches, and the processor predicts the returns of a like stack.
fiber next_fiber() { return std::move(++place.thread % kLanes == 0 ? block->scheduler : self().context); }

void switch_fibers(fiber& own, fiber next) {
  block->stopped = &own;
  fiber previous = std::move(next).resume();
  if (previous) *block->stopped = std::move(previous);
}

void halt(Halt reason) {
  Thread& thread = self();
  thread.halt = reason;
  switch_fibers(thread.context, next_fiber());
}

/// Runs kLanes threads up to their next halt.
void advance_lanes(int first) {
  place.thread = first;
  switch_fibers(block->scheduler, std::move(self().context));
  for (place.thread = first; place.thread < first + kLanes; ++place.thread) {
    if (self().halt != block->threads[first].halt)
      fail("the lanes of a wave did not reach a wave-wide call together");
  }
}

/// Runs a wave up to its next barrier, and says whether it reached one.
bool advance_wave(int first) {
  Thread absent{.halt = Halt::kReturned};
  const bool is_double = block->wave_lanes > kLanes && first + kLanes < place.shape.threads;
  Thread* const halves[] = {&block->threads[first], is_double ? &block->threads[first + kLanes] : &absent};
  const auto count = [&](Halt halt) { return int{halves[0]->halt == halt} + int{halves[1]->halt == halt}; };
  for (Thread* half : halves) {
    if (half->halt == Halt::kBarrier) half->halt = Halt::kWaveCall;
  }
  while (count(Halt::kWaveCall) > 0) {
    block->open_mail ^= 1;
    for (int half = 0; half < block->wave_lanes / kLanes; ++half) {
      if (halves[half]->halt == Halt::kWaveCall) advance_lanes(first + half * kLanes);
      if (halves[half]->halt != Halt::kWaveCall) {
        std::memset(&block->mail[block->open_mail][half * kLanesMailBytes], 0, kLanesMailBytes);
      }
    }
  }
  if (count(Halt::kBarrier) == 2 &&
      (halves[0]->barrier.line() != halves[1]->barrier.line() ||
       std::strcmp(halves[0]->barrier.file_name(), halves[1]->barrier.file_name()) != 0)) {
    fail("the halves of a wave wait at different barriers");
  }
  return count(Halt::kBarrier) > 0;
}

void run_block(const std::function<void()>& kernel) {
  // What lies past the block's shared memory must still be poison when it ends.
  constexpr int kGuardBytes = 1024;
  const int bytes = place.shape.shared_bytes;
  block->shared.resize(ceil_div(bytes + kGuardBytes, 128));
  place.shared = block->shared[0].value;
  std::memset(place.shared, kPoison, bytes + kGuardBytes);

  block->threads.clear();
  block->threads.resize(place.shape.threads);
  for (Thread& thread : block->threads) {
    thread.context = fiber(std::allocator_arg, block->stacks, [&](fiber&& previous) {
      if (previous) *block->stopped = std::move(previous);
      kernel();
      if (thread.input_waits != 1) fail("a thread did not call await_inputs exactly once");
      thread.halt = Halt::kReturned;
      return next_fiber();
    });
  }

  // Neighbouring blocks run their waves in opposite orders, so that a race shows whichever way it points.
  const bool backwards = (place.block.x + place.block.y) % 2 == 1;
  const int waves = ceil_div(place.shape.threads, block->wave_lanes);
  for (bool waiting = true; waiting;) {
    waiting = false;
    for (int wave = 0; wave < waves; ++wave) {
      waiting |= advance_wave((backwards ? waves - 1 - wave : wave) * block->wave_lanes);
    }
  }
  if (std::count(place.shared + bytes, place.shared + bytes + kGuardBytes, kPoison) != kGuardBytes) {
    fail("a block wrote past its shared memory");
  }
}

}  // namespace

void run(const Launch& shape, int wave_lanes, const std::function<void()>& kernel) {
  thread_local Block own;
  block = &own;
  block->wave_lanes = wave_lanes;
  place.shape = shape;
  for (int z = 0; z < shape.blocks.z; ++z) {
    for (int y = 0; y < shape.blocks.y; ++y) {
      for (int x = 0; x < shape.blocks.x; ++x) {
        place.block = {x, y, z};
        run_block(kernel);
      }
    }
  }
}

const std::byte* exchange(const void* mail, std::size_t bytes) {
  std::byte* slots = block->mail[block->open_mail].data();
  std::memcpy(slots + kMailBytes * static_cast<std::size_t>(place.thread & (block->wave_lanes - 1)), mail,
              bytes);
  halt(Halt::kWaveCall);
  return slots;
}

void sync_block(std::source_location site) {
  self().barrier = site;
  halt(Halt::kBarrier);
}

void await_inputs() { ++self().input_waits; }

void copy_async(void* to, const void* from) {
  if ((reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % kCopyBytes != 0) {
    fail("an asynchronous copy is not aligned");
  }
  std::memset(to, kPoison, kCopyBytes);
  self().copies.push_back({to, from, self().batches});
}

void commit_copies() { ++self().batches; }

void await_copies(int pending) {
  static constexpr std::array<std::byte, kCopyBytes> kZeros{};
  std::erase_if(self().copies, [due = self().batches - pending](const Copy& copy) {
    if (copy.batch < due) std::memcpy(copy.to, copy.from != nullptr ? copy.from : kZeros.data(), kCopyBytes);
    return copy.batch < due;
  });
}

void fail(const char* fault) {
  std::fprintf(stderr, "simulated kernel, block (%d, %d, %d), thread %d: %s\n", place.block.x, place.block.y,
               place.block.z, place.thread, fault);
  std::abort();
}

}  // namespace varve::gpu::lanes
