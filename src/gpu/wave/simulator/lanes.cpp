#include "gpu/wave/simulator/lanes.h"

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <vector>

#include "gpu/wave/wave.h"

namespace varve::gpu::on_simulator::lanes {

constinit thread_local Place place;

namespace {

using boost::context::fiber;
using wave::kCopyBytes;
using wave::kLanes;

constexpr std::size_t kStackBytes = 64 << 10;
constexpr std::uint8_t kPoison = 0xFF;

enum class Halt : std::uint8_t { kWaveCall, kBarrier, kReturned };

struct Copy {
  void* to;
  const void* from;
  int batch;
};

struct Thread {
  fiber context;
  fiber scheduler;
  Halt halt = Halt::kWaveCall;
  int exchanges = 0;
  int input_waits = 0;
  int batches = 0;
  std::vector<Copy> copies;
};

struct Block {
  // Two sets of slots, since a lane posts its next mail while others still read the last.
  alignas(16) std::array<std::byte, std::size_t{kLanes} * kMailBytes> mail[2];
  boost::context::pooled_fixedsize_stack stacks{kStackBytes};
  std::vector<Thread> threads;
  std::vector<Pack<std::uint8_t, 128>> shared;
};

thread_local Block block;

Thread& self() { return block.threads[place.thread]; }

void halt(Halt reason) {
  Thread& thread = self();
  thread.halt = reason;
  thread.scheduler = std::move(thread.scheduler).resume();
}

/// Runs a wave up to its next barrier, and says whether it reached one.
bool advance_wave(int first) {
  const std::span wave(&block.threads[first], kLanes);
  if (wave[0].halt == Halt::kReturned) return false;
  do {
    for (int lane = 0; lane < kLanes; ++lane) {
      place.thread = first + lane;
      wave[lane].context = std::move(wave[lane].context).resume();
      if (wave[lane].halt != wave[0].halt)
        fail("the lanes of a wave did not reach a wave-wide call together");
    }
  } while (wave[0].halt == Halt::kWaveCall);
  return wave[0].halt == Halt::kBarrier;
}

void run_block(const std::function<void()>& kernel) {
  // What lies past the block's shared memory must still be poison when it ends.
  constexpr int kGuardBytes = 1024;
  const int bytes = place.shape.shared_bytes;
  block.shared.resize(ceil_div(bytes + kGuardBytes, 128));
  place.shared = block.shared[0].value;
  std::memset(place.shared, kPoison, bytes + kGuardBytes);

  block.threads.clear();
  block.threads.resize(place.shape.threads);
  for (Thread& thread : block.threads) {
    thread.context = fiber(std::allocator_arg, block.stacks, [&](fiber&& scheduler) {
      thread.scheduler = std::move(scheduler);
      kernel();
      if (thread.input_waits != 1) fail("a thread did not call await_inputs exactly once");
      thread.halt = Halt::kReturned;
      return std::move(thread.scheduler);
    });
  }

  // Neighbouring blocks run their waves in opposite orders, so that a race shows whichever way it points.
  const bool backwards = (place.block.x + place.block.y) % 2 == 1;
  for (bool waiting = true; waiting;) {
    waiting = false;
    for (int first = 0; first < place.shape.threads; first += kLanes) {
      waiting |= advance_wave(backwards ? place.shape.threads - kLanes - first : first);
    }
  }
  if (std::count(place.shared + bytes, place.shared + bytes + kGuardBytes, kPoison) != kGuardBytes) {
    fail("a block wrote past its shared memory");
  }
}

}  // namespace

void run(const Launch& shape, const std::function<void()>& kernel) {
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
  std::byte* slots = block.mail[self().exchanges++ % 2].data();
  std::memcpy(slots + kMailBytes * (static_cast<std::size_t>(place.thread) % kLanes), mail, bytes);
  halt(Halt::kWaveCall);
  return slots;
}

void sync_block() { halt(Halt::kBarrier); }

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

}  // namespace varve::gpu::on_simulator::lanes
