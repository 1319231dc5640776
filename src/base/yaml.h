#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/value.hpp>

#include "base/error.h"

// YAML as Kubernetes reads it: a spelling of JSON, in which unquoted yes, no, on and off are
// booleans. JSON text is accepted too.
namespace drover::yaml {

inline constexpr std::size_t max_depth = 128;
// What aliases may add to a text, counting each value's memory.
inline constexpr std::size_t max_expansion_bytes = 16U << 20U;

// Every document that is not empty. Errors name the line, and never repeat a value.
Result<std::vector<boost::json::value>> parse_all(std::string_view text);

// The only document, or null if there is none.
Result<boost::json::value> parse(std::string_view text);

// One document in block style, with keys in their order. It ends with a newline.
std::string format(const boost::json::value& value);

}  // namespace drover::yaml
