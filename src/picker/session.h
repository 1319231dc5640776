#pragma once

#include <expected>
#include <memory>
#include <optional>
#include <string>

#include "picker/dispatch.h"
#include "picker/eager.h"
#include "picker/response.h"

namespace drover::picker {

// One ext_proc stream, which is one HTTP request and its response. However the stream ends,
// destroying this leaves the queue and releases the endpoint's counts, once.
class Session final : public net::GrpcHandler, public Worker::Watcher {
 public:
  Session(Worker& worker, net::GrpcCall& call, std::expected<std::string, Refusal> pool);
  ~Session() override;

  void on_message(std::string_view bytes) override;
  void on_half_close() override;
  void on_shutdown() override;

 private:
  enum class Stage : std::uint8_t { opened, receiving, deciding, decided };

  Result<> handle(const Message& message);
  Result<> on_request_headers(const Message& message);
  Result<> on_request_body(const Message& message);
  Result<> on_request_trailers(const Message& message);
  bool keep(const Message& message);
  Eager decide(BodyView view, Delivery delivery);
  void answer_in_order();
  Response& response();
  void refuse(const Refusal& refusal);

  Worker* worker_;
  net::GrpcCall* call_;
  std::expected<std::string, Refusal> pool_;
  BodyModes modes_;
  Stage stage_ = Stage::opened;
  Instant start_ = now();
  bool waiting_ = false;
  bool half_closed_ = false;
  // Envoy wants its replies in order, so these wait for the decision.
  std::size_t unanswered_pieces_ = 0;
  bool unanswered_trailers_ = false;

  Account account_;
  std::shared_ptr<Inbound> inbound_;
  std::optional<Decision> decision_;
  std::optional<Response> response_;
  Eager deciding_;
};

}  // namespace drover::picker
