#pragma once

#include <cstdint>

#include "base/error.h"
#include "base/fd.h"

namespace drover::driver {

enum class TcpSockets : std::uint8_t { allowed, made_by_listener };

// Has seccomp refuse this thread, for good, every way to the network other than a plain TCP
// connection. Gives the listener, if one was asked for.
Result<Fd> install_socket_filter(TcpSockets tcp);

}  // namespace drover::driver
