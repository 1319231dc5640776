#include "kube/watch.h"

namespace drover::kube {
namespace {

ApiResult<std::optional<WatchEvent>> read_event(std::string_view text) {
  using Type = WatchEvent::Type;
  auto event = parse_json(text);
  if (!event) return wrap(event.error(), "a watch event");
  boost::json::value object = std::move(event->get_object()["object"]);
  const std::string_view type = string_at(*event, "/type");
  if (!object.is_object()) return fail(Cause::malformed, "a watch event has no object");
  if (type == "ADDED") return WatchEvent{Type::added, std::move(object)};
  if (type == "MODIFIED") return WatchEvent{Type::modified, std::move(object)};
  if (type == "DELETED") return WatchEvent{Type::deleted, std::move(object)};
  if (type == "BOOKMARK") return WatchEvent{Type::bookmark, std::move(object)};
  if (type == "ERROR") return ApiFailure(ApiError::from_status(object, 500));
  return fail(Cause::malformed, "a watch event has an unknown type");
}

}  // namespace

Task<ApiResult<std::optional<WatchEvent>>> Watch::next() {
  while (true) {
    const auto text = splitter_.next();
    if (!text) co_return wrap(text.error(), "watch");
    if (*text) co_return read_event(**text);
    const auto piece = co_await body_->read(deadline_);
    if (!piece) co_return wrap(piece.error(), "watch");
    if (piece->empty()) {
      if (splitter_.inside_object()) co_return fail(Cause::closed, "watch: cut inside an event");
      co_return std::nullopt;
    }
    splitter_.feed(*piece);
  }
}

}  // namespace drover::kube
