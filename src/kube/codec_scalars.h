#pragma once

#include <string_view>

#include <boost/json/value.hpp>

#include "base/error.h"

namespace drover::kube {

// "expected a list, found a string"
Failure wrong_type(std::string_view expected, const boost::json::value& found);

}  // namespace drover::kube
