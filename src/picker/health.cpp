#include "picker/health.h"

#include <algorithm>
#include <array>

namespace drover::picker {
namespace {

constexpr std::array<std::string_view, 3> service_names{"liveness", "readiness", processor_service};

class Health final : public net::GrpcHandler {
 public:
  Health(net::GrpcCall& call, bool list, bool ready) : call_(&call), list_(list), ready_(ready) {}

  void on_message(std::string_view message) override {
    net::ProtoReader reader;
    const std::string_view name = reader.bytes_of(message, 1);
    if (!reader.ok()) call_->finish(net::GrpcCode::invalid_argument, "the request is malformed");
    call_->send([&](net::ProtoWriter& out) {
      if (list_) {
        write_all(out);
      } else {
        write_status(out, name);
      }
    });
    call_->finish(net::GrpcCode::ok);
  }

  void on_half_close() override { call_->finish(net::GrpcCode::internal, "no request was sent"); }

 private:
  enum Status : std::uint8_t { serving = 1, not_serving, service_unknown };

  void write_status(net::ProtoWriter& out, std::string_view name) const {
    const bool known = name.empty() || std::ranges::contains(service_names, name);
    out.integer(1, !known ? service_unknown : ready_ || name == "liveness" ? serving : not_serving);
  }

  void write_all(net::ProtoWriter& out) const {
    for (const std::string_view name : service_names) {
      out.message(1, [&] {
        out.bytes(1, name);
        out.message(2, [&] { write_status(out, name); });
      });
    }
  }

  net::GrpcCall* call_;
  bool list_;
  bool ready_;
};

}  // namespace

std::unique_ptr<net::GrpcHandler> health_handler(std::string_view path, net::GrpcCall& call,
                                                 bool ready) {
  const bool list = path == "/grpc.health.v1.Health/List";
  if (!list && path != "/grpc.health.v1.Health/Check") return nullptr;
  return std::make_unique<Health>(call, list, ready);
}

}  // namespace drover::picker
