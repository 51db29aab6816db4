#include "engine/runner.h"

#include <algorithm>
#include <boost/scope/scope_exit.hpp>
#include <format>
#include <utility>

#include "engine/experts/mapped_experts.h"
#include "engine/plan.h"
#include "varve/error.h"

namespace varve::engine {
namespace {

/// What a cache of experts keeps at the end of the pool.
std::int64_t spare_bytes(const gguf::ModelFile& file, const model::Geometry& geometry,
                         const Placement& placement) {
  if (placement.home != Placement::Home::kCached) return 0;
  return ExpertShape::of(model::Weights(file, geometry).experts(), geometry.feed_forward.used).spare_bytes();
}

std::unique_ptr<model::ExpertSource> expert_source(const gguf::ModelFile& file,
                                                   const model::Geometry& geometry, const Loading& loading,
                                                   Device& device, std::byte* pool,
                                                   const model::Footprint& footprint) {
  const auto& [capacity, placement, prepare_ranking] = loading;
  if (placement.home == Placement::Home::kDevice) return nullptr;
  if (placement.home == Placement::Home::kMapped) {
    return std::make_unique<MappedExperts>(file, *device.backend, placement.layers_in_ram);
  }
  auto offloader =
      std::make_unique<Offloader>(file, model::Weights(file, geometry).experts(), geometry.feed_forward.used,
                                  capacity, placement, device, pool, footprint);
  if (prepare_ranking) prepare_ranking(offloader->ranking());
  return offloader;
}

model::PassShape shape_of(int begin, std::span<const int> ends) {
  model::PassShape shape{0, static_cast<int>(ends.size()), ends.back()};
  for (const int end : ends) shape.rows = std::max(shape.rows, end - std::exchange(begin, end));
  return shape;
}

}  // namespace

// All of the card's memory is taken first, so that no other program gets it during the long read of the
// experts.
Runner::Runner(const gguf::ModelFile& file, const model::Geometry& geometry, const Loading& loading,
               Device& device, FunctionRef<void(std::int64_t)> progress)
    : capacity_(loading.capacity),
      backend_(*device.backend),
      footprint_(model::footprint(geometry, capacity_, capacity_.kv_format.value_or(backend_.kv_format()))),
      first_slot_(std::max(loading.placement.pool_bytes - spare_bytes(file, geometry, loading.placement) -
                               capacity_.sequences * footprint_.slot,
                           capacity_.pages() * footprint_.page + chunk_workspace(geometry, capacity_))),
      pool_(backend_.allocate(
          std::max(loading.placement.pool_bytes, first_slot_ + capacity_.sequences * footprint_.slot))),
      experts_(expert_source(file, geometry, loading, device, pool_.get(), footprint_)),
      network_(file, geometry, capacity_, backend_, *device.threads,
               {pool_.get(), pool_.get() + first_slot_, experts_.get()}, progress),
      pages_(backend_, pool_.get(), capacity_.pages(), footprint_.page, loading.placement.cache_ram) {
  for (int index = 0; index < capacity_.sequences; ++index)
    sequences_.emplace_back(index, backend_, network_.state(), pages_);
  if (const auto& shape = network_.geometry().tower) tower_.emplace(*shape, backend_, *device.threads);
  if (offloader() == nullptr) return;
  pages_.on_growth = [this] { offloader()->lend_below(pages_end()); };
  const model::Weights weights(file, geometry, capacity_.hc_q8);
  const std::int64_t dense_bytes = weights.bytes() - weights.expert_bytes();
  offloader()->load([&](std::int64_t done) { progress(dense_bytes + done); });
}

std::int64_t Runner::slots_start(int sequence) const {
  const auto lowest = std::ranges::find_if(sequences_, &Sequence::is_open) - sequences_.begin();
  return first_slot_ + std::min<std::int64_t>(lowest, sequence) * footprint_.slot;
}

void Runner::reserve(int sequence, int size) {
  if (size <= capacity_.context && sequences_[sequence].reserve(size)) return;
  throw Error(std::format("the KV cache has no room for {} tokens", size), "use a larger --context",
              Error::Kind::kContextFull);
}

/// Gives the draft block the sequence's first `positions`. Each needs the token after it.
void Runner::catch_up(int sequence, int positions) {
  Sequence& own = sequences_[sequence];
  if (!geometry().draft || own.drafted >= positions) return;
  const model::Run run{sequence, std::span(own.tokens).subspan(1, positions), positions - own.drafted, 0,
                       own.images};
  network_.fill_drafts({&run, 1});
  own.drafted = positions;
}

/// Other sequences go on during a pass, so it leaves them some frames.
int Runner::pass_ceiling() const {
  constexpr int kPagesEach = 16;
  const auto others = std::ranges::count_if(sequences_, &Sequence::is_open) - 1;
  return std::min(pages_.extent() + kPagesEach * static_cast<int>(others), pages_.frames());
}

std::vector<int> Runner::next_pass(int sequence, int size, std::span<const int> cuts) {
  const auto end_after = [&](int position) {
    const auto cut = std::ranges::upper_bound(cuts, position);
    return std::min({capacity_.chunk_end(position), size, cut == cuts.end() ? size : *cut});
  };
  const int begin = length(sequence);
  std::vector<int> ends{end_after(begin)};
  if (offloader() == nullptr || capacity_.chunk == 1) return ends;
  reserve(sequence, size);
  const std::int64_t room = slots_start(sequence) - pass_ceiling() * footprint_.page;
  while (ends.back() < size && std::ssize(ends) < kMostPassChunks) {
    ends.push_back(end_after(ends.back()));
    if (model::Workspace(geometry(), shape_of(begin, ends), nullptr).bytes +
            2 * Streamer::buffer_bytes(offloader()->shape(), ends.back() - begin) >
        room) {
      ends.pop_back();
      break;
    }
  }
  return ends;
}

void Runner::read_pass(int sequence, std::span<const Token> prompt, const PassOrder& order) {
  const int begin = length(sequence);
  const int size = static_cast<int>(prompt.size());
  reserve(sequence, size);
  if (capacity_.chunk == 1) {
    const std::span<float> logits = step(sequence, prompt[begin]);
    if (begin >= order.logits_from) order.sink(begin, logits);
    if (!order.keep || !std::ranges::binary_search(order.cuts, begin + 1)) return;
    if (CheckpointRef checkpoint = save(sequence)) order.keep(std::move(checkpoint));
    return;
  }
  const std::vector<int> ends = next_pass(sequence, size, order.cuts);
  catch_up(sequence, begin - 1);
  sequences_[sequence].tokens.insert(sequences_[sequence].tokens.end(), prompt.begin() + begin,
                                     prompt.begin() + ends.back());
  run_pass(sequence, ends, begin, order);
}

/// `rows` of a prompt go through the experts there.
void Runner::in_workspace(int sequence, std::int64_t bytes, int rows, FunctionRef<void(std::byte*)> work) {
  const std::int64_t start = slots_start(sequence) - bytes;
  const auto run = [&] { work(pool_.get() + start); };
  if (offloader() == nullptr) return run();
  const int ceiling = pass_ceiling();
  pages_.cap(ceiling);
  const boost::scope::scope_exit lift([&] { pages_.cap(pages_.frames()); });
  offloader()->serve_pass(rows, ceiling * footprint_.page, start, run);
}

std::vector<float> Runner::embed(int sequence, const image::Pixels& pixels, FunctionRef<void()> between) {
  const model::TowerShape& shape = geometry().tower.value();
  const auto tokens = static_cast<int>(pixels.size.area() / shape.token_side() / shape.token_side());
  std::vector<float> rows;
  in_workspace(sequence, model::Tower::workspace_bytes(shape, tokens), 0,
               [&](std::byte* memory) { rows = tower_.value().embed(pixels, memory, between); });
  return rows;
}

void Runner::run_pass(int sequence, std::span<const int> ends, int begin, const PassOrder& order) {
  Sequence& own = sequences_[sequence];
  const model::PassShape shape = shape_of(begin, ends);
  std::vector<model::Run> chunks(ends.size());
  std::vector<std::shared_ptr<Checkpoint>> checkpoints(ends.size());
  // The later a checkpoint, the more it is worth, should memory run out.
  for (int i = shape.chunks - 1; i >= 0; --i) {
    chunks[i] = {sequence, std::span(own.tokens).first(ends[i]), ends[i] - (i > 0 ? ends[i - 1] : begin), 0,
                 own.images};
    if (order.keep && std::ranges::binary_search(order.cuts, ends[i]))
      checkpoints[i] = own.begin_checkpoint();
  }

  const auto layers = static_cast<double>(geometry().layers.size());
  const auto between = [&](model::PassPoint point) {
    if (checkpoints[point.chunk] && point.layer != model::PassPoint::kInputs) {
      for (const model::SlotPiece piece : state().layer(point.layer).pieces)
        own.copy_piece(*checkpoints[point.chunk], piece);
    }
    if (order.between)
      order.between(std::clamp((point.layer + (point.chunk + 1.0) / shape.chunks) / layers, 0.0, 1.0));
  };
  in_workspace(sequence, model::Workspace(geometry(), shape, nullptr).bytes, shape.end - begin,
               [&](std::byte* memory) {
                 network_.read(chunks, {geometry(), shape, memory}, order.logits_from, order.sink, between);
               });

  own.drafted = shape.end - 1;
  for (int i = 0; i < shape.chunks; ++i) {
    if (!checkpoints[i]) continue;
    own.seal(*checkpoints[i], ends[i]);
    order.keep(std::move(checkpoints[i]));
  }
}

std::span<float> Runner::step(std::span<const Feed> feeds) {
  runs_.clear();
  int rows = 0;
  for (const Feed& feed : feeds) {
    Sequence& own = sequences_[feed.sequence];
    const int begin = own.length();
    const int size = static_cast<int>(feed.tokens.size());
    reserve(feed.sequence, begin + size);
    own.tokens.insert(own.tokens.end(), feed.tokens.begin(), feed.tokens.end());
    // The draft block catches up only when the step would overwrite a hidden state that it has yet to read.
    if (own.length() - own.drafted > ops::kMaxGeneratedRun) catch_up(feed.sequence, begin);
    runs_.push_back({feed.sequence, own.tokens, size, feed.drafts, own.images});
    rows += size;
  }
  std::span<float> logits;
  const auto start = [&] { logits = network_.generate(runs_); };
  if (offloader() != nullptr) {
    offloader()->serve_step(rows, pages_end(), slots_start(feeds[0].sequence), start);
  } else {
    start();
    backend_.finish();
  }
  return logits;
}

std::span<float> Runner::step(int sequence, Token token) {
  const Feed feed{sequence, {&token, 1}};
  return step({&feed, 1});
}

void Runner::settle(const Feed& feed, int accepted) {
  sequences_[feed.sequence].tokens.resize(length(feed.sequence) - feed.drafts + accepted);
  network_.commit(feed.sequence, accepted);
}

std::span<float> Runner::draft(std::span<const Feed> feeds) {
  runs_.clear();
  for (const Feed& feed : feeds) {
    Sequence& own = sequences_[feed.sequence];
    reserve(feed.sequence, own.length() + static_cast<int>(feed.tokens.size()));
    catch_up(feed.sequence, own.length() - 1);
    own.drafted = own.length();
  }
  const auto resize = [&](int sign) {
    for (const Feed& feed : feeds)
      sequences_[feed.sequence].tokens.resize(length(feed.sequence) + sign * std::ssize(feed.tokens));
  };
  resize(1);
  const boost::scope::scope_exit take_back([&] { resize(-1); });
  for (const Feed& feed : feeds) {
    const std::span<Token> tokens = sequences_[feed.sequence].tokens;
    std::ranges::copy(feed.tokens, tokens.last(feed.tokens.size()).begin());
    runs_.push_back({feed.sequence, tokens.subspan(1), 1, 0, sequences_[feed.sequence].images});
  }
  return network_.draft(runs_);
}

CheckpointRef Runner::save(int sequence) {
  Sequence& own = sequences_[sequence];
  if (own.length() == 0 || !own.reserve(own.length())) return nullptr;
  const std::shared_ptr<Checkpoint> checkpoint = own.begin_checkpoint();
  if (!checkpoint) return nullptr;
  catch_up(sequence, own.length() - 1);
  own.copy_piece(*checkpoint, {0, state().slot_bytes()});
  own.seal(*checkpoint, own.length());
  return checkpoint;
}

bool Runner::restore(int sequence, const Checkpoint* checkpoint) {
  sequences_[sequence].clear();
  if (offloader() != nullptr) {
    // On the card, other chats' pages would crowd out experts.
    pages_.tidy(checkpoint != nullptr ? checkpoint->pages : std::span<const PageRef>());
    backend_.finish();
    offloader()->lend_above(slots_start(sequence));
  }
  // At position 0 the ops ignore the slot.
  return checkpoint == nullptr || sequences_[sequence].restore(*checkpoint);
}

}  // namespace varve::engine
