#include "console/replies.h"

#include <boost/json.hpp>

#include "base/text.h"
#include "net/json_response.h"

namespace drover::console {

const net::Headers& protective_headers() {
  static const net::Headers headers{
      {"Content-Security-Policy",
       "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
       "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
       "require-trusted-types-for 'script'; trusted-types 'none'"},
      {"X-Content-Type-Options", "nosniff"},
      {"Cross-Origin-Resource-Policy", "same-origin"},
      {"Referrer-Policy", "same-origin"},
      {"Cache-Control", "no-store"}};
  return headers;
}

net::Response error_reply(int status, std::string_view code, std::string_view message) {
  const boost::json::object error{{"code", code}, {"message", valid_utf8(message)}};
  return net::json_text_response(
      status, boost::json::serialize(boost::json::object{{"error", error}}) + '\n');
}

Task<> send_reply(net::Exchange& exchange, net::Response response) {
  response.headers.append_range(protective_headers());
  co_await exchange.respond(response);
}

}  // namespace drover::console
