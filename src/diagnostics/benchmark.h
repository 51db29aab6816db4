// Times prefill and decode on random tokens, and compares each rate with the device's measured limit.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "diagnostics/forecast.h"
#include "varve/image.h"
#include "varve/request.h"
#include "varve/settings.h"

namespace varve::diagnostics {

struct BenchmarkSettings {
  std::vector<int> prompts{128, 4096};  ///< The tokens of each prefill test. A 0 is skipped.
  std::vector<int> decodes{128};        ///< The tokens of each decode test. A 0 is skipped.
  int depth = 0;                        ///< The tokens that each sequence holds before a test.
  int repeat = 3;                       ///< The timed runs of each test.
  bool phases = false;                  ///< Whether each test runs once more, to time its phases.
  std::optional<Image> image;           ///< An image to time the vision tower on.
  std::optional<std::filesystem::path> mmproj;
  int served = 0;     ///< The tokens of each reply in the test of whole requests. 0 skips it.
  bool avx2 = false;  ///< Whether the CPU is held to AVX2.
  int link = 0;       ///< The GB/s to which offloaded experts are held on PCIe. 0 is no limit.
};

inline double median_of(const std::vector<double>& ascending) {
  return (ascending[(ascending.size() - 1) / 2] + ascending[ascending.size() / 2]) / 2;
}

/// One phase of the forward pass, for a whole prompt or for one decoded token.
struct PhaseTime {
  std::string name;
  bool is_host = false;  ///< Whether this is the time between forward passes, when the device is idle.
  double seconds = 0;
  double limit_seconds = 0;  ///< The least that the phase could take at the device's limits.
};

/// How the offloaded experts that decode used were served, as shares of their number.
struct ExpertShares {
  double hits = 0;        ///< They were in the expert cache.
  double prefetched = 0;  ///< They were copied to the GPU before their layer asked for them.
  double pcie = 0;        ///< They were copied to the GPU on a miss.
  double cpu = 0;         ///< They were computed by the CPU.
  /// The experts that were copied into the cache in the background. They are additional to the four above.
  double admitted = 0;
};

struct Measurement {
  enum class Test : std::uint8_t { kPrefill, kDecode };

  Test test = Test::kPrefill;
  int tokens = 0;
  std::vector<double> rates;  ///< Each run's tokens per second, summed over the sequences, ascending.
  double work_per_token = 0;  ///< FLOPs for prefill, and bytes for decode.
  double limit = 0;           ///< The most of that work that the device does in a second, or 0 if unknown.

  std::vector<PhaseTime> phases;        ///< It is empty without BenchmarkSettings::phases.
  std::optional<ExpertShares> experts;  ///< It is set for decode with an expert cache.
  double miss_seconds = 0;          ///< The least that the CPU and PCIe take for a token's offloaded weights.
  std::vector<Estimate> estimates;  ///< For decode: on this machine and, under a cap on VRAM, on common GPUs.

  [[nodiscard]] double median() const { return median_of(rates); }
  [[nodiscard]] std::optional<double> share_of_limit() const {
    return limit > 0 ? std::optional(median() * (work_per_token / limit + miss_seconds)) : std::nullopt;
  }
};

/// One step of speculative decoding with the MTP block: it drafts tokens, verifies them and commits them.
struct SpeculativeStepCost {
  int rows = 0;                 ///< The rows of each sequence: one token and its draft tokens.
  std::vector<double> seconds;  ///< Each run's time for a step, ascending.
  double drafting_seconds = 0;  ///< The mean of the MTP block's part.
};

/// Whole requests, as their callers see them. The counts are sums over the timed runs and their replies.
struct ServedRate {
  int tokens = 0;             ///< The length of each reply.
  double first_rate = 0;      ///< The tokens per second of the run that warms up.
  std::vector<double> rates;  ///< Each timed run's tokens per second, summed over its replies, ascending.
  std::int64_t steps = 0;
  std::int64_t drafts = 0;
  std::int64_t accepted_drafts = 0;
  double draft_head_share = 0;   ///< The mean share of the head that the replies' drafts need.
  std::int64_t expert_uses = 0;  ///< It is 0 without an expert cache.
  std::int64_t expert_hits = 0;
  std::vector<Estimate> estimates;  ///< As in Measurement.

  /// The share of the draft tokens that were accepted.
  [[nodiscard]] std::optional<double> acceptance() const { return share(accepted_drafts, drafts); }
  [[nodiscard]] std::optional<double> hit_rate() const { return share(expert_hits, expert_uses); }
  [[nodiscard]] double tokens_per_step() const { return 1 + share(accepted_drafts, steps).value_or(0); }

  static std::optional<double> share(std::int64_t part, std::int64_t whole) {
    return whole > 0 ? std::optional(static_cast<double>(part) / static_cast<double>(whole)) : std::nullopt;
  }
};

/// The way from an image's file to its embeddings.
struct ImageCost {
  int tokens = 0;
  std::vector<double> seconds;  ///< Each run's time, ascending.
  double decoding_seconds = 0;  ///< The mean of the part that decodes the file and scales the pixels.
};

struct BenchmarkReport {
  struct ExpertCache {
    int slots = 0;
    int experts = 0;
    double host_bytes_per_second = 0;
    double pcie_bytes_per_second = 0;
  };

  std::string model;
  std::string device;
  int threads = 0;
  int context = 0;
  int prefill = 0;
  int sequences = 1;
  double load_seconds = 0;
  double limit_bytes_per_second = 0;  ///< The device's read bandwidth, or 0 if it was not measured.
  double limit_flops = 0;             ///< The device's peak arithmetic, or 0 if it was not measured.
  std::int64_t weight_bytes = 0;
  std::int64_t kv_bytes = 0;
  std::string kv_format;
  std::optional<std::int64_t> peak_vram_bytes;  ///< The driver's figure, which counts all processes.
  std::int64_t peak_ram_bytes = 0;              ///< Resident memory, with the mapped file's touched pages.
  std::optional<ExpertCache> expert_cache;

  std::vector<Measurement> measurements;
  std::optional<SpeculativeStepCost> speculation;  ///< It is set if there is an MTP block and a decode test.
  std::optional<ImageCost> image;
  std::optional<ServedRate> served;
};

/// Loads the model, and runs the tests on Settings::parallel sequences, or on one. If Settings::context is 0,
/// it takes the least that the tests need. It stores no expert ranking. `on_event` gets the events of
/// loading, and then kReading with the number of runs that are done. The test of whole requests loads the
/// model a second time, into an Engine.
BenchmarkReport run_benchmark(const std::filesystem::path& path, Settings settings,
                              const BenchmarkSettings& tests,
                              const std::function<void(const Event&)>& on_event);

}  // namespace varve::diagnostics
