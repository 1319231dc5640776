#pragma once

#include <string>
#include <string_view>

#include "net/exchange.h"

namespace drover::console {

// On every response. The page may load and call its own origin alone, cannot be framed, and cannot
// turn text into markup even by mistake.
const net::Headers& protective_headers();

// In the gateway's form, so that the page reads both alike.
net::Response error_reply(int status, std::string_view code, std::string_view message);

Task<> send_reply(net::Exchange& exchange, net::Response response);

}  // namespace drover::console
