#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace varve::engine {

/// Where a model's routed experts or a dense model's sublayers live, and what else shares their memory.
struct Placement {
  enum class Home : std::uint8_t {
    kDevice,  ///< On the device, with the other weights.
    kCached,  ///< On the host, with a cache of them on the GPU.
    kMapped,  ///< On the CPU, in the mapped file, of which only some layers may stay resident.
  };

  Home home = Home::kDevice;
  int layers_in_ram = 0;       ///< The experts of later layers are read from the file.
  std::int64_t cache_ram = 0;  ///< The most host memory that the prefix cache takes.

  bool looks_ahead = false;  ///< Whether the GPU has a Lookahead. It must hold all of the model's weights.

  /// Counts from the start of `sublayers_of`.
  struct {
    int offloaded = 0;
    int in_ram = 0;              ///< The other offloaded ones are read from the file.
    bool releases_file = false;  ///< Whether their mapped pages are released after each use.
  } sublayers;

  // These two matter only if experts or sublayers are offloaded from a GPU.
  std::int64_t pool_bytes = 0;    ///< KV pages, the expert cache, prefill and state slots share the pool.
  std::int64_t pinned_later = 0;  ///< Bytes of the system's quota that the weights leave unpinned.

  // The other members matter only for kCached.
  int slots = 0;      ///< Cache slots.
  int mtp_slots = 0;  ///< Those of the MTP block's cache, which lies outside the pool.
  bool per_layer = false;
  std::optional<float> cpu_share;  ///< The CPU's share of the misses. If unset, measured rates decide.
  std::chrono::milliseconds timeout{30'000};  ///< The longest that the CPU may take for one layer.
};

/// How the experts of decode steps have been served. An expert counts once for each step that uses it.
struct Traffic {
  struct Tally {
    std::int64_t experts = 0;
    std::int64_t bytes = 0;
  };

  Tally cache;       ///< Found in the cache.
  Tally pcie;        ///< Fetched over PCIe once the layer had picked them.
  Tally cpu;         ///< Computed by the CPU.
  Tally prefetched;  ///< Fetched over PCIe before the layer picked them.
  Tally admitted;    ///< Uploaded to the cache in the background. These are not uses.

  [[nodiscard]] std::int64_t hits() const { return cache.experts; }
  [[nodiscard]] std::int64_t uses() const { return hits() + pcie.experts + cpu.experts + prefetched.experts; }
};

}  // namespace varve::engine
