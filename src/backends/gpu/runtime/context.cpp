#include "backends/gpu/runtime/context.h"

#include <boost/scope/scope_exit.hpp>
#include <utility>

#include "base/portable.h"
#include "quant/code_books.h"

namespace varve::gpu::VARVE_TARGET {

Context::Context(int gpu) : stream(gpu), copy_memory_(stream.allocate(kMostCopyBytes)) {
  for (const quant::Type type : quant::all_types()) {
    const auto book = quant::code_book(type);
    if (book.empty()) continue;
    void* copy = book_memory_.emplace_back(stream.allocate(book.size_bytes())).get();
    stream.copy(copy, book.data(), book.size_bytes());
    books_.at(static_cast<std::size_t>(type)) = {static_cast<const std::uint32_t*>(copy), book.size()};
  }
  stream.finish();
}

void Context::queue_graph(FunctionRef<void()> work) {
  is_in_graph_ = true;
  const boost::scope::scope_exit leave([&] {
    is_in_graph_ = false;
    deferred_.reset();
  });
  work();
  launch_deferred();
}

std::byte* Context::take(std::size_t bytes) {
  constexpr std::size_t kAlignment = 256;
  if (!lent_.empty() && lent_taken_ + bytes <= lent_.size()) {
    return lent_.data() + std::exchange(lent_taken_, round_up(lent_taken_ + bytes, kAlignment));
  }
  if (taken_ == slots_.size()) slots_.emplace_back();
  Slot& slot = slots_[taken_++];
  if (bytes > slot.bytes) {
    constexpr std::size_t kGrain = 2 << 20;
    ++scratch_version_;
    slot = {};
    slot = {stream.allocate(round_up(bytes, kGrain)), round_up(bytes, kGrain)};
  }
  return slot.memory.get();
}

}  // namespace varve::gpu::VARVE_TARGET
