#pragma once

#include <string_view>

#include <boost/json.hpp>

#include "engine/lora_json.h"
#include "kube/json_text.h"

// Look-ups in JSON of unknown shape. What is missing reads as null or as empty.
namespace drover::agents::llama {

namespace json = boost::json;

using engine::json_or_null;
using kube::value_at;

inline std::string_view text_at(const json::value& root, std::string_view pointer) {
  return engine::text_of(value_at(root, pointer));
}

}  // namespace drover::agents::llama
