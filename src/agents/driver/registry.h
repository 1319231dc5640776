#pragma once

#include <map>
#include <string>
#include <string_view>

#include "agents/driver/trust.h"
#include "net/client.h"

namespace drover::driver {

struct Login {
  std::string user;  // Empty for none.
  std::string password;
};

// The entry for `host` in a Docker config file.
Result<Login> docker_login(std::string_view config, std::string_view host);

// A WWW-Authenticate header.
struct Challenge {
  static Challenge parse(std::string_view header);

  std::string scheme;  // In lower case, as are the parameters' names.
  std::map<std::string, std::string> parameters;
};

// Requests to an OCI registry, which log in when it asks: by Basic, or for a Bearer token.
class Registry {
 public:
  struct Call {
    std::string method = "GET";
    std::string target;  // A path, or a URL that the registry gave.
    std::string type{};  // Of the body; for GET, those that we accept.
    std::string_view body{};
  };

  Registry(net::Url url, Login login, Trust trust, Environment environment)
      : url_(std::move(url)),
        login_(std::move(login)),
        trust_(std::move(trust)),
        environment_(std::move(environment)) {}

  // Tries again, a few times, after a failure that may pass. Any status below 500 but 401 and 429
  // is an answer.
  Task<Result<net::Fetched>> call(Call call);

  // "the registry answered 403 (DENIED)".
  static Failure refusal(const net::Fetched& answer);

 private:
  Task<Result<net::Fetched>> send(const net::Url& url, const Call& call, std::string authorization);
  Task<Result<>> log_in(Challenge challenge);
  Task<Result<net::Fetched>> call_once(const net::Url& url, const Call& call);

  net::Url url_;
  Login login_;
  Trust trust_;
  Environment environment_;
  std::string authorization_;
  std::map<std::string, net::HttpClient> clients_;
};

}  // namespace drover::driver
