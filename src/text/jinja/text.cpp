#include "text/jinja/text.h"

#include <algorithm>
#include <utility>

#include "text/jinja/limits.h"

namespace varve::text::jinja {

Text::Text(std::string bytes) : buffer_(std::make_shared<Buffer>()), size_(bytes.size()) {
  spend(kAllocationCost + size_);
  buffer_->bytes = std::move(bytes);
}

Text Text::own(std::string bytes) {
  Text text(std::move(bytes));
  text.buffer_->own.push_back({.end = text.size_});
  return text;
}

std::vector<Span> Text::own_spans() const {
  Buffer copy;
  copy_to(copy);
  return std::move(copy.own);
}

Text Text::slice(std::size_t begin, std::size_t end) const {
  Text part = *this;
  part.begin_ += begin;
  part.size_ = end - begin;
  return part;
}

void Text::append(const Text& other) {
  is_safe_ = false;
  if (other.empty()) return;
  if (!buffer_ || !buffer_->may_grow || begin_ + size_ != buffer_->bytes.size()) {
    spend(kAllocationCost);
    auto grown = std::make_shared<Buffer>(Buffer{.may_grow = true});
    copy_to(*grown);
    buffer_ = std::move(grown);
    begin_ = 0;
  }
  other.copy_to(*buffer_);
  size_ += other.size_;
}

Text Text::as_safe() const {
  Text text = *this;
  text.is_safe_ = true;
  return text;
}

// The target may be this text's own buffer, hence indices in place of iterators.
void Text::copy_to(Buffer& target) const {
  if (empty()) return;
  spend(kStepCost + size_);
  const std::size_t offset = target.bytes.size();
  const std::size_t end = begin_ + size_;
  target.bytes.append(buffer_->bytes, begin_, size_);
  const std::vector<Span>& own = buffer_->own;
  auto index = static_cast<std::size_t>(std::ranges::upper_bound(own, begin_, {}, &Span::end) - own.begin());
  for (; index < own.size() && own[index].begin < end; ++index) {
    spend(sizeof(Span));
    const Span moved{.begin = std::max(own[index].begin, begin_) - begin_ + offset,
                     .end = std::min(own[index].end, end) - begin_ + offset};
    if (!target.own.empty() && target.own.back().end == moved.begin) {
      target.own.back().end = moved.end;
    } else {
      target.own.push_back(moved);
    }
  }
}

}  // namespace varve::text::jinja
