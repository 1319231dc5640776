#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace drover::dataset {

// UTF-8 with no byte order mark and with "\n" for every line's end, from UTF-8 or UTF-16 that may
// be in gzip.
Result<std::string> text_of(std::string_view bytes);

std::string gzip(std::string_view bytes);

}  // namespace drover::dataset
