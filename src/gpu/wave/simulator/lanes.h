// Runs a kernel on the CPU, a fiber for each thread of a block.
//
// A wave runs as far as it can before the next one starts, shared memory starts as NaNs, and an asynchronous
// copy lands only when it is awaited. So a missing barrier or wait gives a wrong answer here, every time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "gpu/wave/stream.h"

namespace varve::gpu::on_simulator::lanes {

void run(const Launch& shape, const std::function<void()>& kernel);

/// Where the running fiber is.
struct Place {
  int thread = 0;
  Grid block;
  Launch shape;
  std::uint8_t* shared = nullptr;
};

extern constinit thread_local Place place;

constexpr int kMailBytes = 64;

/// Gives each lane of the wave what every lane posted, kMailBytes apart. It is good until the next call.
const std::byte* exchange(const void* mail, std::size_t bytes);

void sync_block();
void await_inputs();

/// `from` is null for zeros.
void copy_async(void* to, const void* from);
void commit_copies();
void await_copies(int pending);

/// Ends the program over a fault in a kernel.
[[noreturn]] void fail(const char* fault);

}  // namespace varve::gpu::on_simulator::lanes
