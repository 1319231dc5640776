#include "artifacts/store.h"

#include <algorithm>
#include <ranges>

#include "artifacts/folder.h"
#include "base/text.h"

namespace drover::artifacts {

Outcome<> FileList::add(RemoteFile file) {
  if (file.name.size() > max_name_size) {
    return invalid("the name {} is longer than {} bytes", quoted_name(file.name), max_name_size);
  }
  if (files_.size() == max_listed_files) {
    return invalid("it lists more than {} files", max_listed_files);
  }
  bytes_ +=
      file.name.size() + file.url.address.host.size() + file.url.path.size() + file.version.size();
  if (bytes_ > max_listed_bytes) {
    return invalid("its list of files exceeds {} bytes", max_listed_bytes);
  }
  files_.push_back(std::move(file));
  return {};
}

Task<Outcome<Listing>> Store::find(Web& web, std::vector<std::string> names) {
  auto listing = co_await list(web);
  if (!listing) co_return listing;
  co_return only_named(std::move(listing->files), names);
}

Outcome<Listing> only_named(std::vector<RemoteFile> files, std::span<const std::string> names) {
  Listing listing;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(files, name, &RemoteFile::name);
    if (found == files.end()) {
      return problem(Problem::Kind::not_found, "it has no file {}", quoted_name(name));
    }
    listing.files.push_back(*found);
  }
  return listing;
}

std::string setting(const Credentials& settings, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    for (const auto& [name, value] : settings) {
      const std::string_view clean = trim(without_bom(value));
      if (equals_ignoring_case(name, key) && !clean.empty()) return std::string(clean);
    }
  }
  return {};
}

Credentials settings_of(const Environment& environment) {
  return {environment.begin(), environment.end()};
}

Outcome<net::Url> parse_endpoint(std::string_view text, std::string_view key) {
  auto url = net::Url::parse(fmt::format("{}{}", text.contains("://") ? "" : "https://", text));
  if (!url || (url->scheme != "http" && url->scheme != "https") || !url->query.empty() ||
      !url->user.empty()) {
    return problem(Problem::Kind::denied, "{} is not a URL such as https://host:port", key);
  }
  while (url->path.ends_with('/')) url->path.pop_back();
  return std::move(*url);
}

std::string encode_path(std::string_view path) {
  std::string encoded;
  for (const auto segment : std::views::split(path, '/')) {
    encoded += net::percent_encode(std::string_view(segment)) + '/';
  }
  if (!encoded.empty()) encoded.pop_back();
  return encoded;
}

Problem status_problem(const net::Head& head, std::string_view code) {
  using enum Problem::Kind;
  Problem found{.message = fmt::format("the server answered {}", head.status),
                .status = head.status};
  if (!code.empty() && code.size() <= 40 && std::ranges::all_of(code, is_letter)) {
    found.message += fmt::format(" ({})", code);
    found.code = code;
  }
  if (head.status == 401 || head.status == 403) {
    found.kind = denied;
  } else if (head.status == 404 || head.status == 410) {
    found.kind = not_found;
  } else if (head.status < 500 && head.status != 408 && head.status != 429) {
    found.kind = invalid;
  }
  found.retry_after =
      std::chrono::seconds(parse_number<std::uint16_t>(head.get("retry-after")).value_or(0));
  return found;
}

}  // namespace drover::artifacts
