#include <boost/json/serialize.hpp>

#include "artifacts/checksum.h"
#include "base/text.h"
#include "evaluation/pods/parts.h"

namespace drover::evaluation {

bool pods::is_made_of(std::string_view text, std::string_view others) {
  return std::ranges::all_of(text,
                             [&](char c) { return is_alphanumeric(c) || others.contains(c); });
}

std::string pods::digest_of(const json::value& value, std::size_t digits) {
  return artifacts::sha256_hex(json::serialize(value)).substr(0, digits);
}

std::string pods::shortened(std::string_view name, std::size_t limit) {
  constexpr std::size_t digits = 8;
  if (name.size() <= limit) return std::string(name);
  std::string_view start = name.substr(0, limit - digits - 1);
  if (start.ends_with('.')) start.remove_suffix(1);  // No part of a name begins with a dash.
  return fmt::format("{}-{}", start, digest_of(json::value(name), digits));
}

std::string child_name(const api::LMEvalJob& job, std::string_view suffix) {
  constexpr std::size_t longest_name = 253;
  return fmt::format("{}-{}", pods::shortened(job.metadata.name, longest_name - suffix.size() - 1),
                     suffix);
}

std::string spec_hash(const api::LMEvalJob& job) {
  boost::json::value spec = kube::encode(job.spec);
  spec.get_object()["suspend"] = false;
  return pods::digest_of(boost::json::array{std::move(spec), kube::encode(job.dataset_names())},
                         10);
}

}  // namespace drover::evaluation
