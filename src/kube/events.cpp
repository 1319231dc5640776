#include "kube/events.h"

#include "base/async.h"
#include "base/backoff.h"
#include "base/log.h"
#include "base/text.h"

namespace drover::kube {
namespace {

constexpr Resource event_resource{"events.k8s.io", "v1", "Event", "events"};

constexpr std::size_t max_pending_events = 1000;
constexpr std::size_t max_events_at_once = 8;
constexpr std::size_t max_histories = 4096;
constexpr std::size_t max_series_per_object = 32;
constexpr std::size_t max_note = 1024;
constexpr std::size_t max_word = 128;
constexpr int event_burst = 25;
constexpr Duration event_refill = 5min;

template <class Map>
void forget_oldest(Map& map) {
  map.erase(std::ranges::min_element(map, {}, [](auto& entry) { return entry.second.last_seen; }));
}

// An Event's name is a DNS subdomain, which not every object's name is.
std::string event_name(const Ref& about) {
  std::string start = about.key.name.substr(0, 46);
  std::ranges::replace_if(start, [](char c) { return !is_digit(c) && (c < 'a' || c > 'z'); }, '-');
  start.erase(0, start.find_first_not_of('-'));
  return fmt::format("{}-{:016x}", start.empty() ? "event" : start, fresh_random()());
}

std::string event_namespace(const Ref& about) {
  return about.key.ns.empty() ? "default" : about.key.ns;
}

Task<> note_if_lost(Task<ApiResult<>> write, const Ref& about, const Notice& notice,
                    std::uint64_t& dropped) {
  const auto written = co_await write;
  if (written) co_return;
  ++dropped;
  log::warn(
      "an Event was lost",
      {{"about", about.key.text()}, {"reason", notice.reason}, {"error", written.error().message}});
}

}  // namespace

EventRecorder::EventRecorder(Client& client, std::string controller, std::string instance)
    : client_(&client), controller_(std::move(controller)), instance_(std::move(instance)) {}

EventRecorder::History& EventRecorder::history_of(const Ref& about) {
  const std::string key = fmt::format("{} {} {}", about.resource.kind, about.key.text(), about.uid);
  if (histories_.size() >= max_histories && !histories_.contains(key)) forget_oldest(histories_);
  History& history = histories_[key];
  history.last_seen = now();
  return history;
}

void EventRecorder::record(const Ref& about, Notice notice) {
  History& history = history_of(about);
  const Instant refilled = std::max(history.refilled, now()) + event_refill;
  if (refilled - now() > event_burst * event_refill || pending_.size() >= max_pending_events) {
    ++dropped_;
    return;
  }
  history.refilled = refilled;
  notice.note = valid_utf8(truncate(notice.note, max_note));
  pending_.push_back({about, std::move(notice), wall_now()});
  changed_.notify_all();
}

Task<> EventRecorder::run() {
  while (true) {
    while (pending_.empty()) co_await changed_.wait();
    // Those about one object go in order.
    TaskGroup writes;
    for (auto event = pending_.begin(); event != pending_.end(); ++event) {
      if (writes.size() == max_events_at_once ||
          std::ranges::contains(pending_.begin(), event, event->about, &Pending::about)) {
        break;
      }
      writes.spawn(note_if_lost(write(*event), event->about, event->notice, dropped_));
    }
    const auto count = static_cast<std::ptrdiff_t>(writes.size());
    co_await writes.join();
    pending_.erase(pending_.begin(), pending_.begin() + count);
    changed_.notify_all();
  }
}

Task<> EventRecorder::flush() {
  while (!pending_.empty()) co_await changed_.wait();
}

Task<ApiResult<>> EventRecorder::write(const Pending& event) {
  auto& known = history_of(event.about).series;
  if (known.size() >= max_series_per_object && !known.contains(event.notice)) forget_oldest(known);
  Series& entry = known[event.notice];
  if (entry.name.empty()) entry.name = event_name(event.about);
  entry.last_seen = now();
  ++entry.count;
  const Series series = entry;  // The history may be forgotten while we wait.

  json::value body = body_of(event);
  body.set_at_pointer("/metadata/name", series.name);
  if (series.count > 1) {
    json::object repeat;
    repeat["series"] = {{"count", series.count},
                        {"lastObservedTime", format_timestamp(event.time, 6)}};
    body.get_object()["series"] = repeat["series"];
    const Ref target{event_resource, {event_namespace(event.about), series.name}};
    const Patch change{.body = std::move(repeat)};
    const auto patched = co_await client_->patch(target, change);
    if (patched) co_return {};
    // The API server deletes an Event after an hour.
    if (!patched.error().not_found()) co_return ApiFailure(patched.error());
  }
  const auto created = co_await client_->create(event_resource, std::move(body));
  if (!created) co_return ApiFailure(created.error());
  co_return {};
}

json::value EventRecorder::body_of(const Pending& event) const {
  json::object body;
  body["metadata"].emplace_object()["namespace"] = event_namespace(event.about);
  body["regarding"] = {{"apiVersion", event.about.resource.api_version()},
                       {"kind", event.about.resource.kind},
                       {"namespace", event.about.key.ns},
                       {"name", event.about.key.name},
                       {"uid", event.about.uid}};
  body["eventTime"] = format_timestamp(event.time, 6);
  body["type"] = event.notice.type == Notice::Type::normal ? "Normal" : "Warning";
  body["reason"] = truncate(event.notice.reason, max_word);
  body["action"] =
      truncate(event.notice.action.empty() ? "Reconcile" : event.notice.action, max_word);
  body["note"] = event.notice.note;
  body["reportingController"] = controller_;
  body["reportingInstance"] = truncate(instance_, max_word);
  return body;
}

}  // namespace drover::kube
