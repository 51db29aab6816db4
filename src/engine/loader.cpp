#include "engine/loader.h"

#include <format>
#include <limits>
#include <tuple>

#include "engine/drafts/draft_file.h"
#include "engine/settings.h"

namespace varve::engine {

Machine machine_of(const Device& device) {
  const ops::Backend& backend = *device.backend;
  return {.description = device.description(),
          .is_host = backend.is_host(),
          .kv_format = backend.kv_format(),
          .vram = backend.is_host() ? 0 : usable_vram(backend.memory()),
          .ram = host_memory(),
          .threads = device.threads->threads()};
}

Choice choose_plan(const gguf::ModelFile& file, const model::Geometry& geometry, const Settings& settings,
                   const Machine& machine) {
  const auto plan_for = [&](const model::Geometry& chosen) {
    return Choice{chosen,
                  plan_memory(chosen, WeightSizes::of(model::Weights(file, chosen, settings.hc_q8), chosen),
                              settings, machine)};
  };
  std::vector<std::string> notes;
  model::Geometry drafting = geometry;
  drafting.draft = choose_draft_block(file, geometry, settings, notes);
  if (settings.mtp) return plan_for(drafting);

  Choice plain = plan_for(geometry);
  if (drafting.draft) {
    const auto merits = [](const Plan& plan) {
      return std::tuple(plan.capacity.context, plan.placement.home, plan.placement.layers_in_ram);
    };
    try {
      if (Choice choice = plan_for(drafting); merits(choice.plan) == merits(plain.plan)) return choice;
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::kOutOfMemory) throw;
    }
    notes.emplace_back(
        "the MTP block is left out, to make room for the model. Name its file with --mtp to keep it");
  }
  plain.plan.notes.insert(plain.plan.notes.end(), notes.begin(), notes.end());
  return plain;
}

std::pair<Machine, Plan> preview_plan(const gguf::ModelFile& file, const model::Geometry& geometry,
                                      const Settings& settings) {
  using Kind = DeviceChoice::Kind;
  check_settings(settings, geometry, file.name());
  const DeviceChoice choice = DeviceChoice::parse(settings.device);
  const bool imagines_card = settings.vram > 0 && choice.kind != Kind::kCpu &&
                             choice.kind != Kind::kReference && resolved({}).kind == Kind::kCpu;
  Machine machine =
      machine_of(open_device(imagines_card ? DeviceChoice{Kind::kCpu} : choice, settings.threads));
  if (imagines_card) {
    machine = {.description = "a card",
               .vram = std::numeric_limits<std::int64_t>::max(),
               .ram = machine.ram,
               .threads = machine.threads};
    if (settings.ram > 0) machine.ram = {settings.ram, settings.ram};
  }
  return {machine, choose_plan(file, geometry, settings, machine).plan};
}

void Loaded::save_ranking() const {
  if (ranking_file) ranking_file->save(runner->offloader()->ranking());
}

Loaded load_model(const gguf::ModelFile& file, const model::Geometry& geometry, const Settings& settings,
                  Device& device, FunctionRef<void(const Event&)> on_event) {
  const auto note = [&](const std::string& text) { on_event({.kind = Event::Kind::kNote, .text = text}); };
  Choice choice = choose_plan(file, geometry, settings, machine_of(device));
  Loaded loaded{choice.plan};
  const Plan& plan = loaded.plan;
  const auto prepare_ranking = [&](Ranking& ranking) {
    if (settings.ranking_folder.empty()) return;
    if (const auto problem = loaded.ranking_file.emplace(settings.ranking_folder, file).load(ranking))
      note(*problem);
  };

  std::int64_t total = 0;
  while (!loaded.runner) {
    for (const std::string& text : plan.notes) note(text);
    const model::Weights weights(file, choice.geometry, settings.hc_q8);
    total =
        weights.bytes() +
        (plan.placement.home == Placement::Home::kDevice ? 0 : plan.host.experts - weights.expert_bytes());
    on_event({.kind = Event::Kind::kLoading, .done = 0, .total = total});
    try {
      loaded.runner = std::make_unique<Runner>(
          file, choice.geometry, Loading{plan.capacity, plan.placement, prepare_ranking}, device,
          [&](std::int64_t done) {
            on_event({.kind = Event::Kind::kLoading, .done = std::min(done, total), .total = total});
          });
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::kOutOfMemory) throw;
      choice = choose_plan(file, geometry, settings, machine_of(device));
      const Plan& smaller = choice.plan;
      if (smaller.vram() >= plan.vram()) throw;
      note(std::format("another program took memory on the card, so Varve plans again with {} MiB",
                       smaller.vram_limit >> 20));
      loaded = {smaller};
    }
  }
  if (const Offloader* offloader = loaded.runner->offloader();
      offloader != nullptr && offloader->store().pinned_layers() < plan.placement.layers_in_ram) {
    note(std::format(
        "the system pinned the experts of only {} layers of {}, so the others reach the card more slowly",
        offloader->store().pinned_layers(), plan.placement.layers_in_ram));
  }
  on_event({.kind = Event::Kind::kLoading, .done = total, .total = total});
  return loaded;
}

}  // namespace varve::engine
