#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <boost/json/value.hpp>

#include "artifacts/store.h"
#include "base/backoff.h"
#include "net/client.h"

namespace drover::artifacts {

// "host", or "host:port" where that is not the scheme's own.
std::string authority_of(const net::Url& url);
std::string url_without_query(const net::Url& url);
bool same_origin(const net::Url& a, const net::Url& b);

// The target of `Link: <URL>; rel="next"`, or "".
std::string_view next_link(std::string_view links);

// Where a Location or Link header leads. Refuses other schemes, and a step from https to http.
Outcome<net::Url> follow_reference(const net::Url& base, std::string_view reference);

// Whether clouds serve a machine's own credentials at this IP address.
bool is_metadata_address(std::string_view ip);

// Counts the failures of one page or file, and pauses after each.
class Retries {
 public:
  explicit Retries(const Patience& patience)
      : allowed_(patience.attempts), pauses_(patience.first_pause, longest_pause) {}

  // Whether to try again.
  Task<bool> pause_after(const Problem& failure);
  void note_progress();

 private:
  static constexpr Duration longest_pause = 30s;
  static constexpr int max_attempts = 200;  // However far each of them gets.

  int allowed_;
  int in_a_row_ = 0;
  int in_all_ = 0;
  Backoff pauses_;
};

// The GET requests of one download, over kept connections.
class Web {
 public:
  Web(const Store& store, const Download& job) : store_(&store), job_(&job), tls_(job.tls) {}

  struct Opened {
    net::Reply reply;
    net::Url url;  // After redirects.
  };

  // One attempt, as far as the head of an answer of any status. Credentials stay with `url`'s
  // origin: a refusal from another is a problem here, since the store could not explain it.
  Task<Outcome<Opened>> open(net::Url url, net::Headers headers);

  // Reads an answer that is no success.
  Task<Problem> refusal(net::Reply& reply) const;

  struct Page {
    net::Head head;
    std::string body;
    net::Url url;
  };

  // A small answer, asked for again while it fails in ways that may pass. Its status may be any
  // other.
  Task<Outcome<Page>> page(net::Url url);

  // The body of a page that is a success.
  Outcome<boost::json::value> json_of(const Outcome<Page>& page) const;

 private:
  Task<Outcome<net::HttpClient*>> client_for(const net::Url& url);
  Task<Outcome<Page>> page_once(const net::Url& url);

  const Store* store_;
  const Download* job_;
  std::shared_ptr<const net::TlsContext> tls_;
  std::map<std::string, net::HttpClient> clients_;
};

}  // namespace drover::artifacts
