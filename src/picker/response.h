#pragma once

#include <optional>

#include "picker/replies.h"
#include "picker/scheduling.h"
#include "routing/response_scanner.h"

namespace drover::picker {

// Follows a response through the picker: answers Envoy, gives the client its own model name back,
// and tells the balancer and the metrics what it sees. It ends the call when the response ends.
class Response {
 public:
  // `decision` is null for a request that was given no endpoint here.
  Response(net::GrpcCall& call, BodyMode mode, Decision* decision, Account& account)
      : call_(&call), mode_(mode), decision_(decision), account_(&account) {}

  Result<> on_headers(const Message& message, const Options& options);
  void on_body(const Message& message);
  void on_trailers();

  // The call is ending. If Envoy shows no body, that is the only sign of the response's end.
  void on_close();

 private:
  void follow_endpoint(std::string_view served_by, int status, bool unwell);
  void begin_scan(bool find_usage);
  void complete();

  net::GrpcCall* call_;
  BodyMode mode_;
  Decision* decision_;
  Account* account_;
  std::optional<routing::ResponseScanner> scanner_;
  bool began_ = false;
  bool success_ = true;
  bool event_stream_ = false;
  bool body_began_ = false;
};

}  // namespace drover::picker
