#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "kube/api_error.h"
#include "kube/json_text.h"
#include "kube/transport.h"

namespace drover::kube {

struct WatchEvent {
  enum class Type : std::uint8_t { added, modified, deleted, bookmark };

  Type type = Type::bookmark;
  boost::json::value object;
};

// One open watch. An Informer is what survives its end.
class Watch {
 public:
  Watch(std::unique_ptr<Incoming> body, Instant deadline)
      : body_(std::move(body)), deadline_(deadline) {}

  // Nothing after a clean end. An ERROR event is an error with its Status.
  Task<ApiResult<std::optional<WatchEvent>>> next();

 private:
  std::unique_ptr<Incoming> body_;
  Instant deadline_;
  ObjectSplitter splitter_;
};

}  // namespace drover::kube
