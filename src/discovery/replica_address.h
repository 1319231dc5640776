#pragma once

#include "net/address.h"

namespace drover::discovery {

// Whether another machine could connect to it, and so whether an EndpointSlice may hold it: an IP
// address that is not loopback, link-local, multicast or a wildcard.
bool is_routable(const net::HostPort& address);

// Where others reach a listener. For a wildcard that is $POD_IP, or else the first routable address
// of this machine, IPv4 before IPv6.
net::HostPort advertised_address(const net::HostPort& listener);

}  // namespace drover::discovery
