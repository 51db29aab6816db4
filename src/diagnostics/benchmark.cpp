#include "diagnostics/benchmark.h"

#include <algorithm>
#include <chrono>
#include <format>
#include <limits>

#include "diagnostics/bench_runner.h"
#include "diagnostics/machine.h"
#include "diagnostics/served.h"
#include "engine/engine_factory.h"
#include "engine/executor/remote/remote_worker.h"
#include "engine/loader.h"
#include "engine/planner/settings.h"
#include "engine/sidecars/mmproj.h"
#include "model/profile/cost.h"
#include "model/vision/patches.h"
#include "platform/limits.h"

namespace varve::diagnostics {
namespace {

using engine::Traffic;
using Clock = std::chrono::steady_clock;
using Test = Measurement::Test;

constexpr int kDefaultSpeculationRows = 4;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Traffic since(Traffic now, const Traffic& before) {
  for (const auto part :
       {&Traffic::cache, &Traffic::pcie, &Traffic::cpu, &Traffic::prefetched, &Traffic::admitted}) {
    (now.*part).experts -= (before.*part).experts;
    (now.*part).bytes -= (before.*part).bytes;
  }
  return now;
}

void count_misses(Measurement& test, const Traffic& traffic, const BenchmarkReport::ExpertCache& cache,
                  int sequences) {
  const auto uses = static_cast<double>(traffic.uses());
  const auto share = [&](const Traffic::Tally& tally) { return static_cast<double>(tally.experts) / uses; };
  test.experts = ExpertShares{.hits = share(traffic.cache),
                              .prefetched = share(traffic.prefetched),
                              .pcie = share(traffic.pcie),
                              .cpu = share(traffic.cpu),
                              .admitted = share(traffic.admitted)};
  const double tokens = static_cast<double>(test.rates.size()) * test.tokens * sequences;
  test.work_per_token -= static_cast<double>(traffic.cpu.bytes) / tokens;
  test.miss_seconds = static_cast<double>(traffic.cpu.bytes + traffic.pcie.bytes) / tokens /
                      (cache.host_bytes_per_second + cache.pcie_bytes_per_second);
}

double seconds_for(double work, double rate) { return rate > 0 ? work / rate : 0; }

/// Sets a prefill test's work and limit, and returns the least time of each phase. A short prompt is bound by
/// reading the weights, and a long one by arithmetic.
model::PhaseSeconds set_prefill_limit(Measurement& test, const BenchmarkReport& report,
                                      const model::Work& token_flops, const model::Work& bytes) {
  test.work_per_token = token_flops.total();
  test.limit = report.limit_flops;
  model::PhaseSeconds least{};
  for (std::size_t i = 0; i < least.size(); ++i) {
    least[i] = report.sequences * std::max(seconds_for(token_flops.phases[i] * test.tokens, test.limit),
                                           seconds_for(bytes.phases[i], report.limit_bytes_per_second));
  }
  return least;
}

/// Sets a decode test's work and limit, and returns the least time of each phase.
model::PhaseSeconds set_decode_limit(Measurement& test, const BenchmarkReport& report,
                                     const model::Work& token_bytes) {
  test.work_per_token = token_bytes.total();
  test.limit = report.limit_bytes_per_second;
  model::PhaseSeconds least{};
  for (std::size_t i = 0; i < least.size(); ++i)
    least[i] = report.sequences * seconds_for(token_bytes.phases[i], test.limit);
  return least;
}

std::vector<PhaseTime> phase_times(const model::PhaseSeconds& measured, const model::PhaseSeconds& least) {
  std::vector<PhaseTime> phases;
  phases.reserve(measured.size());
  for (std::size_t i = 0; i < measured.size(); ++i) {
    phases.push_back({.name = std::string(model::kPhaseNames[i]),
                      .is_host = static_cast<model::Phase>(i) == model::Phase::kHost,
                      .seconds = measured[i],
                      .limit_seconds = least[i]});
  }
  return phases;
}

std::vector<Measurement> list_tests(const BenchmarkSettings& tests) {
  std::vector<Measurement> list;
  list.reserve(tests.prompts.size() + tests.decodes.size());
  for (const int tokens : tests.prompts) list.push_back({.test = Test::kPrefill, .tokens = tokens});
  for (const int tokens : tests.decodes) list.push_back({.test = Test::kDecode, .tokens = tokens});
  std::erase_if(list, [](const Measurement& test) { return test.tokens == 0; });
  if ((list.empty() && tests.served == 0) || tests.repeat == 0) {
    throw Error("there is nothing to measure",
                "give --repeat, and --prompt, --decode or --served, a number above 0");
  }
  return list;
}

Settings with_room_for(Settings settings, std::int64_t longest, int depth) {
  const auto needed =
      static_cast<int>(std::min<std::int64_t>(depth + longest, std::numeric_limits<int>::max()));
  if (settings.context == 0) settings.context = needed;
  if (settings.context < needed) {
    throw Error(std::format("the tests need {} tokens, but the context is {}", needed, settings.context),
                "leave --context out, or shorten the tests", Error::Kind::kContextFull);
  }
  return settings;
}

/// One invocation of the tests, from the model's file to the report.
class Benchmark {
 public:
  Benchmark(const std::filesystem::path& path, Settings settings, const BenchmarkSettings& tests,
            const std::function<void(const Event&)>& on_event)
      : tests_(tests),
        on_event_(on_event),
        file_(gguf::ModelFile::open(path)),
        config_(model::read_config(file_)),
        weights_(file_, config_, settings.hc_q8),
        settings_(std::move(settings)),
        report_{.model = file_.name(), .weight_bytes = weights_.bytes(), .measurements = list_tests(tests)} {
    std::int64_t longest = tests.served > 0 ? std::int64_t{kServedPromptTokens} + tests.served : 0;
    for (const Measurement& test : report_.measurements)
      longest = std::max<std::int64_t>(longest, test.tokens);
    if (tests.image) {
      config_.tower = engine::choose_tower(file_, config_, tests.mmproj).required();
      const image::Size grid =
          model::token_grid(*config_.tower, {tests.image->width(), tests.image->height()});
      longest = std::max<std::int64_t>(longest, grid.area());
    }
    settings_ = with_room_for(settings_, longest, tests.depth);
    // Random tokens would spoil what is stored.
    settings_.ranking_folder.clear();
    settings_.cache_folder.clear();
    settings_.parallel = report_.sequences = std::max(settings_.parallel, 1);
    settings_.prompt_cache = tests.depth > 0;
    engine::check_settings(settings_, config_, file_.name());
    progress_.total = (std::ssize(report_.measurements) + (tests.served > 0 ? 1 : 0)) * (tests.repeat + 1LL);
  }

  BenchmarkReport run() {
    time_steps();
    if (tests_.served > 0) time_requests();
    report_.peak_ram_bytes = platform::peak_resident_bytes();
    return report_;
  }

 private:
  [[nodiscard]] std::vector<engine::Device> open_devices() const {
    std::vector<engine::Device> devices = engine::open_devices(
        engine::DeviceChoice::parse_list(settings_.device), settings_.threads, tests_.avx2);
    for (engine::Device& device : devices) device.link_limit = 1e9 * tests_.link;
    return devices;
  }

  void begin_run() {
    on_event_(progress_);
    ++progress_.done;
  }

  void sample_vram(const ops::Backend& backend) {
    if (backend.is_host()) return;
    const ops::DeviceMemory memory = backend.memory();
    report_.peak_vram_bytes =
        std::max(report_.peak_vram_bytes.value_or(0), memory.total_bytes - memory.free_bytes);
  }

  /// The limits are measured before loading, in the memory that the model will take.
  void measure_limits(std::span<engine::Device> devices) {
    const engine::Choice expected =
        engine::choose_plan(file_, config_, settings_, engine::device_infos_of(devices, false));
    const Machine machine = measure_machine(devices, expected.stages);
    const bool is_host = devices[0].backend->is_host();
    bandwidths_ = machine.stages[0];
    report_.limit_bytes_per_second = is_host ? bandwidths_.ram : bandwidths_.gpu;
    report_.limit_flops = machine.flops;
    if (machine.has_bandwidths()) machines_.push_back(machine);
    if (!is_host && settings_.vram > 0) std::ranges::move(common_pcs(1), std::back_inserter(machines_));
  }

  void describe(const engine::Loaded& loaded, std::span<const engine::Device> devices) {
    const model::Capacity& capacity = loaded.plan.capacity;
    stages_ = loaded.choice.stages;
    report_.device = engine::describe_devices(devices);
    report_.threads = loaded.plan.threads;
    report_.context = capacity.context;
    report_.prefill = capacity.chunk;
    report_.kv_bytes = loaded.runner->pipeline().page_bytes() * capacity.pages();
    report_.kv_format = engine::name_of(capacity.kv_format.value());
    if (const engine::Offloader* offloader = loaded.runner->offloader();
        offloader != nullptr && bandwidths_.ram > 0)
      report_.expert_cache = {loaded.plan.placement.slots, offloader->shape().keys(), bandwidths_.ram,
                              offloader->pcie_bytes_per_second()};
  }

  [[nodiscard]] std::vector<Estimate> estimates(const engine::StepShape& shape,
                                                double tokens_per_sequence) const {
    std::vector<Estimate> all;
    all.reserve(machines_.size());
    for (const Machine& machine : machines_)
      all.push_back(estimate(file_, stages_, shape, shape.sequences * tokens_per_sequence, machine));
    return all;
  }

  /// Adds what the CPU and PCIe did for a decode test, and its estimates.
  void count_offload(Measurement& test, int position, const Traffic& traffic) const {
    engine::StepShape shape{.position = position, .sequences = report_.sequences};
    if (report_.expert_cache) {
      count_misses(test, traffic, *report_.expert_cache, report_.sequences);
      shape.experts = static_cast<double>(traffic.uses()) / tests_.repeat / test.tokens;
      shape.hit_rate = test.experts.value().hits;
    }
    if (const engine::Plan& plan = stages_[0].plan;
        plan.placement.sublayers.offloaded > 0 && bandwidths_.ram > 0) {
      const double on_cpu = static_cast<double>(plan.host.dense + plan.file.dense) / report_.sequences;
      test.work_per_token -= on_cpu;
      test.miss_seconds = on_cpu / bandwidths_.ram;
    }
    test.estimates = estimates(shape, 1);
  }

  void time_test(Measurement& test, engine::BenchRunner& bench, engine::ModelRunner& runner) {
    const auto traffic = [&] { return report_.expert_cache ? runner.offloader()->traffic() : Traffic(); };
    Traffic warm;
    for (int run = 0; run <= tests_.repeat; ++run) {
      begin_run();
      const double rate = bench.tokens_per_second(test.test, test.tokens);
      if (run > 0) test.rates.push_back(rate);  // The first run warms up.
      if (run == 0) warm = traffic();
      sample_vram(runner.pipeline().backend());
    }
    std::ranges::sort(test.rates);

    const int middle = tests_.depth + test.tokens / 2;
    model::PhaseSeconds least{};
    if (test.test == Test::kPrefill) {
      least = set_prefill_limit(test, report_, model::flops_per_prefill_token(config_, weights_, middle),
                                model::weight_bytes(config_, weights_, test.tokens));
    } else {
      least = set_decode_limit(
          test, report_,
          model::bytes_per_decode_token(config_, weights_, runner.capacity().kv_format.value(), middle,
                                        report_.sequences));
      count_offload(test, middle, since(traffic(), warm));
    }
    if (tests_.phases) test.phases = phase_times(bench.phases(test.test, test.tokens), least);
  }

  void time_steps() {
    std::vector<engine::Device> devices = open_devices();
    const bool is_split = devices.size() + engine::other_hosts().size() > 1;
    if (is_split && tests_.phases)
      throw Error("--phases times one device", "leave it out, or name one with --device");
    const double opening_seconds = seconds_since(start_);
    if (!is_split) measure_limits(devices);

    const Clock::time_point load_start = Clock::now();
    const engine::Loaded loaded =
        engine::load_model(file_, config_, settings_, devices, [&](const Event& event) {
          sample_vram(*devices[0].backend);
          on_event_(event);
        });
    report_.load_seconds = opening_seconds + seconds_since(load_start);
    describe(loaded, devices);

    engine::BenchRunner bench(*loaded.runner, tests_.depth);
    for (Measurement& test : report_.measurements) time_test(test, bench, *loaded.runner);
    const int rows = std::min(settings_.spec > 0 ? settings_.spec : kDefaultSpeculationRows,
                              loaded.plan.capacity.decode_rows() / report_.sequences);
    if (const Measurement last = report_.measurements.empty() ? Measurement() : report_.measurements.back();
        loaded.runner->config().mtp && last.test == Test::kDecode && last.tokens > rows)
      report_.speculation = bench.speculative_step_cost(rows, last.tokens, tests_.repeat);
    if (tests_.image) report_.image = bench.image_cost(*tests_.image, tests_.repeat);
  }

  void time_requests() {
    // The plan is that of the other tests only with the same vision tower.
    const Model model(file_.path(), tests_.image ? tests_.mmproj : std::filesystem::path());
    Engine engine = engine::make_engine(model, settings_, open_devices());
    engine.load();
    ServedRate& served = report_.served.emplace(time_replies(engine, model, tests_, [&] { begin_run(); }));
    served.estimates =
        estimates({.position = tests_.depth + kServedPromptTokens + tests_.served / 2,
                   .sequences = report_.sequences,
                   .drafts = ServedRate::share(served.drafts, served.steps).value_or(0),
                   .draft_head_share = served.draft_head_share,
                   .experts = ServedRate::share(served.expert_uses * report_.sequences, served.steps),
                   .hit_rate = served.hit_rate()},
                  served.tokens_per_step());
  }

  const Clock::time_point start_ = Clock::now();
  const BenchmarkSettings& tests_;
  const std::function<void(const Event&)>& on_event_;
  gguf::ModelFile file_;
  model::ModelConfig config_;
  model::Weights weights_;
  Settings settings_;
  BenchmarkReport report_;
  Event progress_{.kind = Event::Kind::kReading};
  engine::Bandwidths bandwidths_;  ///< They are not measured for a model that is split over devices.
  std::vector<Machine> machines_;
  std::vector<engine::StagePlan> stages_;
};

}  // namespace

BenchmarkReport run_benchmark(const std::filesystem::path& path, Settings settings,
                              const BenchmarkSettings& tests,
                              const std::function<void(const Event&)>& on_event) {
  return Benchmark(path, std::move(settings), tests, on_event).run();
}

}  // namespace varve::diagnostics
