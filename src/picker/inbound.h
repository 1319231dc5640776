#pragma once

#include <expected>
#include <memory>
#include <string_view>
#include <vector>

#include "net/body.h"
#include "picker/messages.h"
#include "picker/refusal.h"
#include "routing/query.h"

namespace drover::picker {

// What has come of a request, kept until it has an endpoint. All of it counts against the budget.
class Inbound {
 public:
  explicit Inbound(const Options& options) : budget_(options.budget), max_body_(options.max_body) {}

  // Keeps the message's headers or its piece of the body, and its subset hint. If `carrier`
  // is not empty it holds the message, and may be taken.
  std::expected<void, Refusal> add(const Message& message, net::Body& carrier);
  Result<> read_headers();

  const std::vector<net::Header>& headers() const { return headers_; }
  std::string_view header(std::string_view name) const {
    return routing::first_header(headers_, name);
  }
  std::string_view path() const;  // Without the query.
  std::string_view body() const { return body_text_; }
  std::string_view subset_hint() const { return subset_.text(); }

 private:
  bool add_to_body(const Message& message, net::Body& carrier);

  std::shared_ptr<net::BodyBudget> budget_;  // A parse on another thread can outlive the picker.
  std::size_t max_body_;
  net::Body header_bytes_{budget_.get()};
  net::Body body_{budget_.get()};
  net::Body subset_{budget_.get()};
  std::string_view body_text_;
  std::vector<net::Header> headers_;
};

}  // namespace drover::picker
