#include "engine/scheduler/roster.h"

#include <algorithm>

namespace varve::engine {

void Roster::leave(Tenant& tenant) {
  if (tenant.sequence != Tenant::kWaiting) {
    runner_->sequence(tenant.sequence).clear();
    runner_->sequence(tenant.sequence).images = {};
  }
  std::erase(tenants_, &tenant);
}

/// Shared pages count for each of their tenants. One place stays free, to swap through.
bool Roster::may_have(const Tenant& tenant, int pages) const {
  const int places = runner_->pages().frames() + runner_->pages().blocks();
  int younger_pages = 0;
  bool is_older = false;
  for (auto other = tenants_.rbegin(); other != tenants_.rend(); ++other) {
    if (is_older && model::pages_for((*other)->most_tokens) + younger_pages >= places) return false;
    is_older = is_older || *other == &tenant;
    younger_pages += *other == &tenant ? pages : (*other)->pages;
  }
  return true;
}

/// Agents start together, with one system prompt. The first reads it, and the others wait for its checkpoint.
bool Roster::is_about_to_share(const Tenant& older, std::span<const Token> prompt) const {
  const int shared = common_length(older.prompt, prompt.first(prompt.size() - 1));
  return std::ranges::any_of(older.cuts,
                             [&](int cut) { return cut > runner_->length(older.sequence) && cut <= shared; });
}

bool Roster::admit(Tenant& tenant) {
  for (const Tenant* older : tenants_) {
    if (older == &tenant) break;
    if (older->sequence == Tenant::kWaiting || is_about_to_share(*older, tenant.prompt)) return false;
  }
  const int pages = model::pages_for(static_cast<int>(tenant.prompt.size()));
  if (!may_have(tenant, pages) || runner_->pages().held() + pages > runner_->pages().frames()) return false;
  for (int sequence = runner_->capacity().sequences - 1; sequence >= 0; --sequence) {
    if (std::ranges::find(tenants_, sequence, &Tenant::sequence) != tenants_.end()) continue;
    tenant.sequence = sequence;
    tenant.pages = pages;
    runner_->sequence(sequence).images = tenant.images;
    return true;
  }
  return false;
}

bool Roster::lodge(Tenant& tenant, int size) {
  if (const int pages = model::pages_for(size); pages > tenant.pages) {
    if (!may_have(tenant, pages)) return false;
    tenant.pages = pages;
  }
  Sequence& sequence = runner_->sequence(tenant.sequence);
  const auto fits = [&] {
    return runner_->pages().held() + sequence.pages_to_hold(size) <= runner_->pages().frames();
  };
  for (auto younger = tenants_.rbegin(); *younger != &tenant && !fits(); ++younger) {
    if ((*younger)->sequence != Tenant::kWaiting && !(*younger)->is_in_pass)
      runner_->sequence((*younger)->sequence).park();
  }
  return fits() && sequence.reserve(size);
}

}  // namespace varve::engine
