#pragma once

#include <memory>
#include <string>

#include "base/process.h"
#include "net/dial.h"

// How the driver reaches the servers that a job names.
namespace drover::driver {

// The first that is set, without the white space that a Secret made from a file has around it.
std::string variable(const Environment& environment, std::initializer_list<const char*> names);

struct Trust {
  bool verify = true;
  std::string bundle;  // A PEM file. Empty for the system's authorities.

  Result<std::shared_ptr<const net::TlsContext>> context() const;
};

// Through the proxy that the environment chooses.
Result<net::Origin> origin_of(const net::Url& url, const Trust& trust,
                              const Environment& environment);

// The path and the query.
std::string target_of(const net::Url& url);

}  // namespace drover::driver
