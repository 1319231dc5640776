#pragma once

#include <string>
#include <utility>

#include <boost/json/serialize.hpp>

#include "net/exchange.h"

namespace drover::net {

inline Response json_text_response(int status, std::string text) {
  return {.status = status, .content_type = "application/json", .body = std::move(text)};
}

inline Response json_response(int status, const boost::json::object& body) {
  return json_text_response(status, boost::json::serialize(body));
}

}  // namespace drover::net
