#pragma once

#include <string>

#include "overview/trace.h"

namespace drover::overview {

// What to do about it, in a sentence or three. Empty if nothing is wrong.
std::string remedy_for(const Finding& found);

}  // namespace drover::overview
