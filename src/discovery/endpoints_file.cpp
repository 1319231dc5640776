#include "discovery/endpoints_file.h"

#include <set>

#include "base/files.h"
#include "base/log.h"
#include "base/yaml.h"
#include "routing/plugins/settings.h"

namespace drover::discovery {
namespace {

constexpr std::size_t longest_endpoints_file = 1U << 20U;
// Reading it again sees every kind of replacement, on every file system, where inotify would not.
constexpr Duration reread_period = 500ms;
// The first half of a list is a valid list, so a change must hold still for this long.
constexpr Duration settling_time = 100ms;

using Members = std::vector<Pool::Member>;

Pool::Member member_in(const routing::plugins::Settings& entry) {
  const net::HostPort address{entry.required_text("address"), entry.port("port", 0)};
  if (!net::SocketAddress::from_numeric(address))
    entry.refuse("address", fmt::format("{:?} is not an IP address", address.host));
  if (address.port == 0) entry.refuse("port", "must be a port from 1 to 65535");
  const std::string name =
      fmt::format("{}/{}", entry.text("namespace", "default"), entry.text("name", address.text()));
  return {.id = fmt::format("{}@{}", name, address.text()),
          .name = name,
          .origin = {.address = address},
          .facts = {.id = name, .labels = entry.text_map("labels")}};
}

// Nothing for a file without content.
Result<std::optional<Members>> parse_endpoints(std::string_view text) {
  auto content = yaml::parse(text);
  if (!content) return Failure(content.error());
  if (content->is_null()) return std::nullopt;
  routing::plugins::Document document(std::move(*content));

  const auto entries = document.root().sections("endpoints");
  Members members;
  members.reserve(entries.size());
  std::set<std::string> names;
  for (const auto& entry : entries) {
    members.push_back(member_in(entry));
    if (!names.insert(members.back().name).second)
      entry.refuse("name", fmt::format("another endpoint is named {:?}", members.back().name));
  }
  if (const auto read = document.first_error(); !read) return Failure(read.error());

  // llm-d lets other keys pass. That is safe unless one of them was meant to be `endpoints`.
  if (const auto known = document.unknown_key(); !known) {
    if (members.empty()) return Failure(known.error());
    log::warn("ignoring a key of the endpoints file", {{"key", known.error().message}});
  }
  return members;
}

Task<Result<Members>> members_in(Result<std::string> text) {
  if (!text) co_return Failure(text.error());
  auto parse = [whole = std::move(*text)] { return parse_endpoints(whole); };
  auto members = co_await in_thread(std::move(parse));
  if (!members) co_return Failure(members.error());
  if (!*members) co_return fail("it is empty; write `endpoints: []` for no endpoints");
  co_return std::move(**members);
}

bool same_reading(const Result<std::string>& a, const Result<std::string>& b) {
  return a && b ? *a == *b : !a && !b;
}

}  // namespace

Result<Pool> read_endpoints_file(const std::string& path, Pool pool) {
  const auto text = read_file(path, longest_endpoints_file);
  if (!text) return Failure(text.error());
  auto members = parse_endpoints(*text);
  if (!members) return wrap(members.error(), path);
  pool.members = std::move(*members).value_or(Members());
  return pool;
}

Task<> follow_endpoints_file(std::string path, Pool pool,
                             std::function<void(const Pool&)> publish) {
  std::optional<Result<std::string>> handled;
  while (true) {
    co_await sleep_for(reread_period);
    const auto text = read_file(path, longest_endpoints_file);
    if (handled && same_reading(text, *handled)) continue;
    co_await sleep_for(settling_time);
    if (!same_reading(text, read_file(path, longest_endpoints_file))) continue;

    handled = text;
    auto members = co_await members_in(text);
    if (!members) {
      log::warn("keeping the last good endpoints file",
                {{"path", path}, {"error", members.error().message}});
      continue;
    }
    pool.members = std::move(*members);
    log::info("read the endpoints file", {{"path", path}, {"endpoints", pool.members.size()}});
    publish(pool);
  }
}

}  // namespace drover::discovery
