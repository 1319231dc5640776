#include "routing/trace_context.h"

#include <gtest/gtest.h>

namespace drover::routing {
namespace {

TEST(TraceContext, GivesTheIdOfAValidParentAlone) {
  const std::string id = "4bf92f3577b34da6a3ce929d0e0e4736";
  const std::string valid = "00-" + id + "-00f067aa0ba902b7-01";
  struct Case {
    std::string_view name;
    std::vector<std::string> parents;
    bool has_id;
  };
  const std::vector<Case> cases{
      {"the usual", {valid}, true},
      {"a later version with more", {"01-" + id + "-00f067aa0ba902b7-01-more"}, true},
      {"a later version that runs on", {"01-" + id + "-00f067aa0ba902b7-01more"}, false},
      {"this version with more", {valid + "-more"}, false},
      {"the forbidden version", {"ff" + valid.substr(2)}, false},
      {"cut short", {valid.substr(0, 54)}, false},
      {"capitals", {"00-" + id + "-00F067AA0BA902B7-01"}, false},
      {"no trace", {"00-" + std::string(32, '0') + "-00f067aa0ba902b7-01"}, false},
      {"no parent", {"00-" + id + "-0000000000000000-01"}, false},
      {"empty", {""}, false},
      {"none", {}, false},
      {"two", {valid, valid}, false},
  };
  for (const Case& c : cases) {
    std::vector<net::Header> headers{{"tracestate", "a=1"}, {"Cookie", "c"}, {"TraceState", "b=2"}};
    for (const std::string& parent : c.parents) headers.push_back({"TraceParent", parent});
    EXPECT_EQ(trace_id_in(headers), c.has_id ? id : "") << c.name;
    net::Headers copied;
    copy_trace_context(headers, copied);
    EXPECT_EQ(copied.size(), c.has_id ? 3 : 0) << c.name;
  }
}

}  // namespace
}  // namespace drover::routing
