#pragma once

#include <functional>
#include <memory>

#include "base/async.h"
#include "net/grpc_call.h"
#include "net/listener.h"
#include "net/tls.h"

namespace drover::net {

struct GrpcServerOptions {
  GrpcLimits limits;
  // Asked for each new connection. Unset for plaintext.
  std::function<std::shared_ptr<const TlsContext>()> tls;
  Duration greeting_timeout = 10s;  // For the TLS handshake, and again for HTTP/2's preface.
  Duration idle_timeout = 1h;       // For a connection without calls.
  Duration stall_timeout = 60s;     // For a client that reads nothing from its socket.
};

// A gRPC server on the current loop. Destroying it closes every connection at once.
class GrpcServer {
 public:
  explicit GrpcServer(GrpcService service, GrpcServerOptions options = {});

  void listen(Listener listener);

  // Serves a socket that was accepted elsewhere.
  void adopt(Fd socket);

  // Closes the ports, sends GOAWAY, and returns once every call has ended.
  Task<> drain();

 private:
  class Peer;
  struct Enrolment : IntrusiveHook {
    Event* wake = nullptr;
  };

  Task<> serve(Fd socket);

  GrpcService service_;
  GrpcServerOptions options_;
  Instant draining_since_ = never;
  IntrusiveList<Enrolment> enrolled_;
  TaskGroup peers_;
  TaskGroup acceptors_;
};

}  // namespace drover::net
