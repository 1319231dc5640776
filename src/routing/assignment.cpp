#include "routing/assignment.h"

#include "routing/balancer.h"

namespace drover::routing {
namespace {

Task<> until_rung(std::shared_ptr<Doorbell> doorbell) {
  while (!doorbell->rung) co_await doorbell->event.wait();
}

}  // namespace

Assignment::Assignment(std::unique_ptr<Booking> booking) : booking_(std::move(booking)) {}
Assignment::Assignment(Assignment&&) noexcept = default;

Assignment::~Assignment() {
  if (booking_) booking_->balancer->release(*booking_);
}

const std::shared_ptr<Endpoint>& Assignment::endpoint() const { return booking_->main.endpoint; }
const Directions& Assignment::directions() const { return booking_->directions; }
std::uint32_t Assignment::cached_tokens() const { return booking_->cached; }
Duration Assignment::queued() const { return booking_->queued; }
Duration Assignment::picking_time() const { return booking_->picking_time; }

void Assignment::first_byte(bool success) {
  if (booking_->main.prefilling) booking_->balancer->end_prefill(*booking_, success);
}

void Assignment::served_by(const std::shared_ptr<Endpoint>& endpoint) {
  if (endpoint != booking_->main.endpoint) booking_->balancer->move(*booking_, endpoint);
}

bool Assignment::evictable() const { return booking_->eviction != nullptr; }

Task<> Assignment::evicted() const {
  return until_rung(booking_->eviction ? booking_->eviction : std::make_shared<Doorbell>());
}

}  // namespace drover::routing
