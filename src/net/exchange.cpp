#include "net/exchange.h"

#include <sys/socket.h>

#include <array>
#include <charconv>

#include "base/text.h"

namespace drover::net {
namespace {

// Up to this size, copying a piece behind its framing is cheaper than a gathering write.
constexpr std::size_t largest_copied_piece = 2048;

void append_number(std::string& text, std::uint64_t number, int base = 10) {
  std::array<char, 20> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number, base).ptr);
}

}  // namespace

Task<Result<>> Exchange::read_body(Body& body, std::size_t limit) {
  if (!connection_->body_done() && !connection_->has_unread_input() && !request().is_http_1_0 &&
      request().content_length <= limit &&
      equals_ignoring_case(request().get("expect"), "100-continue")) {
    auto sent =
        co_await connection_->stream().write("HTTP/1.1 100 Continue\r\n\r\n", timeouts_->write);
    if (!sent) co_return sent;
  }
  co_return co_await connection_->read_body(body, limit, timeouts_->read);
}

Task<Result<>> Exchange::respond(const Response& response) {
  std::string lines;
  if (!response.body.empty()) append_header(lines, "Content-Type", response.content_type);
  for (const auto& [name, value] : response.headers) append_header(lines, name, value);
  begin(response.status, lines, response.body.size());
  return finish(response.body);
}

void Exchange::begin(int status, std::string_view header_lines,
                     std::optional<std::uint64_t> length) {
  const bool bodiless = status == 204 || status == 304;
  headers_only_ = bodiless || request().method == "HEAD";
  chunked_ = !length && !request().is_http_1_0 && !headers_only_;
  // A body that was left unread stands between us and the next request.
  keep_alive_ = request().keep_alive && connection_->body_done() && !*last_request_ &&
                (length || chunked_ || headers_only_);

  unsent_.reserve(header_lines.size() + 128);
  unsent_ = "HTTP/1.1 ";
  append_number(unsent_, status);
  unsent_.append(" ").append(reason_phrase(status)).append("\r\n").append(header_lines);
  if (length && !bodiless) {
    unsent_ += "Content-Length: ";
    append_number(unsent_, *length);
    unsent_ += "\r\n";
  }
  if (chunked_) unsent_ += "Transfer-Encoding: chunked\r\n";
  if (!keep_alive_) unsent_ += "Connection: close\r\n";
  if (keep_alive_ && request().is_http_1_0) unsent_ += "Connection: keep-alive\r\n";
  unsent_ += "\r\n";
}

Result<bool> Exchange::offer(std::string_view piece, bool last) {
  // The thread's, which is in cache, where a buffer of each stream's own would not be.
  static thread_local std::string front;
  front.clear();
  if (!unsent_.empty()) front += std::exchange(unsent_, {});
  if (headers_only_) piece = {};
  std::string_view ending;
  if (chunked_ && !piece.empty()) {
    append_number(front, piece.size(), 16);
    front += "\r\n";
    ending = last ? "\r\n0\r\n\r\n" : "\r\n";
  } else if (chunked_ && last) {
    ending = "0\r\n\r\n";
  }
  const bool copied = piece.size() <= largest_copied_piece;
  if (copied) front.append(piece).append(ending);
  std::array<std::string_view, 3> parts{front, piece, ending};
  std::span<std::string_view> rest = std::span(parts).first(copied ? 1 : 3);
  if (auto written = connection_->stream().write_some(rest); !written)
    return Failure(written.error());
  for (const std::string_view part : rest) unsent_ += part;
  ended_ = last;
  return rest.empty();
}

Task<Result<>> Exchange::flush() {
  auto sent = co_await connection_->stream().write(unsent_, timeouts_->write);
  if (sent) std::string().swap(unsent_);
  co_return sent;
}

Task<Result<>> Exchange::send(std::string_view piece, bool last) {
  const Result<bool> taken = offer(piece, last);
  if (!taken) co_return Failure(taken.error());
  if (*taken) co_return {};
  co_return co_await flush();
}

void Exchange::reset_on_close() {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(connection_->stream().fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

}  // namespace drover::net
