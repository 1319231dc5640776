// The only file that sees Beast, which is slow to compile.
#include "net/head.h"

#include <algorithm>
#include <array>
#include <limits>

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include "base/text.h"
#include "net/url.h"

namespace drover::net {
namespace {

namespace http = boost::beast::http;
using BeastText = boost::beast::string_view;
using BeastError = boost::beast::error_code;

constexpr std::size_t max_headers = 256;

template <bool is_request>
class HeadParser final : public http::basic_parser<is_request> {
 public:
  HeadParser(Head& head, std::string_view text) : head_(head), text_(text) {}

  // Gives the Content-Length, if there is one.
  Result<std::optional<std::uint64_t>> run() {
    this->header_limit(std::numeric_limits<std::uint32_t>::max());
    this->body_limit(boost::none);
    BeastError error;
    const std::size_t used =
        this->put(boost::asio::const_buffer(text_.data(), text_.size()), error);
    if (error == http::error::bad_content_length || error == http::error::multiple_content_length ||
        error == http::error::bad_transfer_encoding) {
      return fail(Cause::malformed,
                  "Content-Length and Transfer-Encoding are invalid, repeated or in conflict");
    }
    if (error == http::error::header_limit) {
      return fail(Cause::too_large, "there are more than {} headers", max_headers);
    }
    if (error || !this->is_header_done() || used != text_.size()) {
      return fail(Cause::malformed, "not valid HTTP/1.1: {}",
                  error ? error.message() : "bad line ending");
    }
    const auto length = this->content_length();
    return length ? std::optional(*length) : std::nullopt;
  }

 private:
  void on_request_impl(http::verb /*verb*/, BeastText method, BeastText target, int version,
                       BeastError& /*error*/) override {
    head_.method = method;
    head_.target = target;
    head_.is_http_1_0 = version == 10;
  }

  void on_response_impl(int status, BeastText /*reason*/, int version,
                        BeastError& /*error*/) override {
    head_.status = status;
    head_.is_http_1_0 = version == 10;
  }

  void on_field_impl(http::field /*known*/, BeastText name, BeastText value,
                     BeastError& error) override {
    // Beast joins a folded value in a buffer of its own. Folding is obsolete, and a way to smuggle.
    const bool folded = !value.empty() && (std::less()(value.data(), text_.data()) ||
                                           std::less()(&text_.back(), value.data()));
    if (folded) error = http::error::bad_obs_fold;
    if (head_.headers.size() == max_headers) error = http::error::header_limit;
    if (!error) head_.headers.push_back({name, value.empty() ? BeastText() : value});
  }

  // Bodies are read by HttpConnection.
  void on_trailer_field_impl(http::field /*known*/, BeastText /*name*/, BeastText /*value*/,
                             BeastError& /*error*/) override {}
  void on_header_impl(BeastError& /*error*/) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>& /*length*/,
                         BeastError& /*error*/) override {}
  std::size_t on_body_impl(BeastText /*body*/, BeastError& /*error*/) override { return 0; }
  void on_chunk_header_impl(std::uint64_t /*size*/, BeastText /*extensions*/,
                            BeastError& /*error*/) override {}
  std::size_t on_chunk_body_impl(std::uint64_t /*remaining*/, BeastText /*body*/,
                                 BeastError& /*error*/) override {
    return 0;
  }
  void on_finish_impl(BeastError& /*error*/) override {}

  Head& head_;
  std::string_view text_;
};

bool lists(std::string_view list, std::string_view word) {
  while (const auto parts = cut(list, ",")) {
    if (equals_ignoring_case(trim(parts->first), word)) return true;
    list = parts->second;
  }
  return equals_ignoring_case(trim(list), word);
}

}  // namespace

void append_header(std::string& lines, std::string_view name, std::string_view value) {
  const std::size_t start = lines.size();
  lines.append(name).append(": ").append(value);
  for (char& c : std::span(lines).subspan(start)) c = static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  lines.append("\r\n");
}

std::string_view reason_phrase(int status) {
  return http::obsolete_reason(http::int_to_status(status));
}

Result<> Head::parse(Kind kind, std::string_view text) {
  method = target = {};
  status = 0;
  headers.clear();
  text_.assign(text.begin(), text.end());
  const std::string_view copy(text_.data(), text_.size());
  const auto length = kind == Kind::request ? HeadParser<true>(*this, copy).run()
                                            : HeadParser<false>(*this, copy).run();
  if (!length) return Failure(length.error());
  return settle_framing(kind, *length);
}

Head Head::copy() const {
  Head other;
  const Kind kind = method.empty() ? Kind::response : Kind::request;
  ensure(other.parse(kind, {text_.data(), text_.size()}).has_value(), "copies a parsed head");
  return other;
}

Result<> Head::settle_framing(Kind kind, std::optional<std::uint64_t> length) {
  keep_alive = !is_http_1_0;
  names_own_hops_ = false;
  content_length = length.value_or(0);
  framing = length || kind == Kind::request ? Framing::length : Framing::until_close;
  bool closes = false;
  for (const auto& [name, value] : headers) {
    if (equals_ignoring_case(name, "connection")) {
      closes |= lists(value, "close");
      keep_alive |= lists(value, "keep-alive");
      names_own_hops_ |= !equals_ignoring_case(value, "keep-alive");
    } else if (equals_ignoring_case(name, "transfer-encoding")) {
      if (length) return fail(Cause::malformed, "Content-Length conflicts with Transfer-Encoding");
      if (is_http_1_0 || framing == Framing::chunked || !equals_ignoring_case(value, "chunked")) {
        return fail(Cause::malformed, "Transfer-Encoding must be chunked alone, over HTTP/1.1");
      }
      framing = Framing::chunked;
    }
  }
  if (kind == Kind::response && (status < 200 || status == 204 || status == 304)) {
    framing = Framing::length;
    content_length = 0;
  }
  keep_alive &= !closes && framing != Framing::until_close;
  return {};
}

std::string_view Head::get(std::string_view name) const {
  const auto found = std::ranges::find_if(
      headers, [&](const Header& header) { return equals_ignoring_case(header.name, name); });
  return found == headers.end() ? std::string_view() : found->value;
}

bool Head::is_hop_by_hop(std::string_view name) const {
  static constexpr std::array<std::string_view, 10> always{
      "connection", "content-length",     "keep-alive",          "te",
      "trailer",    "proxy-authenticate", "proxy-authorization", "proxy-connection",
      "upgrade",    "transfer-encoding"};
  if (std::ranges::any_of(always, [&](auto hop) { return equals_ignoring_case(hop, name); })) {
    return true;
  }
  return names_own_hops_ && std::ranges::any_of(headers, [&](const Header& header) {
           return equals_ignoring_case(header.name, "connection") && lists(header.value, name);
         });
}

std::optional<std::string> Head::query(std::string_view name) const {
  const auto parts = cut(target, "?");
  return parts ? query_parameter(parts->second, name) : std::nullopt;
}

}  // namespace drover::net
