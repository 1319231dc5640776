#pragma once

#include <string_view>

#include <boost/json.hpp>

#include "engine/lora_json.h"
#include "kube/json_text.h"

// Look-ups in JSON of unknown shape. What is missing reads as null or as empty.
namespace drover::agents::llama {

namespace json = boost::json;

using engine::json_or_null;
using kube::string_at;
using kube::value_at;

}  // namespace drover::agents::llama
