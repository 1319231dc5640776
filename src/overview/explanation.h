#pragma once

#include <string>
#include <vector>

#include "overview/overview.h"

namespace drover::overview {

// One object on the way to a cause.
struct Link {
  std::string kind;
  std::string ns;
  std::string name;
  std::string note;

  static void describe(kube::Fields<Link>& field) { field(&Link::ns).named("namespace"); }
};
BOOST_DESCRIBE_STRUCT(Link, (), (kind, ns, name, note))

// What `drover explain -o json` prints. Its reason and message are the root cause.
struct Explanation : Entry {
  std::int32_t version = 1;
  std::string kind;
  bool ok = false;  // It serves, or would for a request; or it runs, or has succeeded.
  std::string remedy;
  std::vector<Link> chain;
  std::vector<std::string> log;
  std::vector<std::string> notes;
  std::vector<Gap> gaps;
};
BOOST_DESCRIBE_STRUCT(Explanation, (Entry), (version, kind, ok, remedy, chain, log, notes, gaps))

}  // namespace drover::overview

extern template const drover::kube::Codec& drover::kube::codec_of<drover::overview::Explanation>();
