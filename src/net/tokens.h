#pragma once

#include <cstddef>
#include <string>

#include "base/backoff.h"

namespace drover::net {

// A secret of so many random bytes, in hexadecimal.
std::string unguessable_token(std::size_t bytes);

// Of version 4. It is unique, but can be guessed.
std::string new_uuid(Random& random);

}  // namespace drover::net
