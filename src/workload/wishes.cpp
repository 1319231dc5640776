#include "workload/wishes.h"

#include <algorithm>

#include "api/scheduling.h"
#include "api/standby.h"
#include "base/text.h"
#include "base/yaml.h"
#include "workload/marks.h"

namespace drover::workload {
namespace {

Result<> read_switch(std::string_view text, std::optional<bool>& to) {
  to = equals_ignoring_case(text, "true");
  if (!*to && !equals_ignoring_case(text, "false"))
    return fail("{:?} is neither true nor false", truncate(text, 40));
  return {};
}

Result<> read_object_name(std::string_view text, std::string& to) {
  const auto is_plain = [](char c) { return is_digit(c) || is_lower(c); };
  // The text is not repeated: it may be a token that was pasted in place of its Secret's name.
  if (text.empty() || text.size() > 253 || !is_plain(text.front()) || !is_plain(text.back()) ||
      !std::ranges::all_of(text, [&](char c) { return is_plain(c) || c == '-' || c == '.'; })) {
    return fail("expected the name of an object, in lower-case letters, digits, - and .");
  }
  to = text;
  return {};
}

Result<> read_budget(std::string_view text, std::optional<kube::IntOrString>& to) {
  const bool is_share = text.ends_with('%');
  const auto number = parse_number<std::int32_t>(text.substr(0, text.size() - (is_share ? 1 : 0)));
  if (!number || *number < 0 || (is_share && *number > 100))
    return fail("{:?} is neither a number of pods nor a percentage", truncate(text, 40));
  to = is_share ? kube::IntOrString(std::string(text)) : *number;
  return {};
}

Result<> check_toleration(const boost::json::value& given) {
  const auto toleration = kube::decode<api::Toleration>(given);
  if (!toleration) return Failure(toleration.error());
  const auto is_among = [](std::string_view word, std::initializer_list<std::string_view> words) {
    return std::ranges::contains(words, word);
  };
  if (!given.is_object()) return fail("expected an object");
  for (const auto& member : given.get_object()) {
    if (!is_among(member.key(), {"key", "operator", "value", "effect", "tolerationSeconds"}))
      return fail("there is no field {:?}", truncate(member.key(), 40));
  }
  if (!is_among(toleration->operator_, {"", "Equal", "Exists"}))
    return fail("operator must be Equal or Exists");
  if (!is_among(toleration->effect, {"", "NoSchedule", "PreferNoSchedule", "NoExecute"}))
    return fail("effect must be NoSchedule, PreferNoSchedule or NoExecute");
  if (toleration->operator_ == "Exists" ? !toleration->value.empty() : toleration->key.empty())
    return fail("the operator Exists takes no value, and Equal needs a key");
  return {};
}

Result<> read_tolerations(std::string_view text, Wishes& to) {
  const auto list = yaml::parse(text);
  if (!list) return Failure(list.error());
  if (list->is_null()) return {};
  if (!list->is_array()) return fail("expected a list, as in [{{key: gpu, operator: Exists}}]");
  for (const boost::json::value& each : list->get_array()) {
    if (const auto fine = check_toleration(each); !fine)
      return wrap(fine.error(), fmt::format("toleration {}", to.tolerations.size() + 1));
    to.tolerations.push_back(each);
  }
  return {};
}

Result<> read_pull_secrets(std::string_view text, Wishes& to) {
  for (const std::string_view name : split(text, ',')) {
    if (auto read = read_object_name(name, to.pull_secrets.emplace_back()); !read) return read;
  }
  return {};
}

Result<> read_token_secret(std::string_view text, Wishes& to) {
  const auto [name, key] = cut(text, "/").value_or(std::pair(text, ""));
  if (text.ends_with('/') || key.contains('/')) return fail("expected NAME or NAME/KEY");
  to.token_key = key;
  return read_object_name(name, to.token_secret);
}

Result<> read_served_name(std::string_view text, Wishes& to) {
  if (text.empty() || text.size() > 253 || text.starts_with('-') || text.contains("::") ||
      std::ranges::any_of(text, [](char c) { return c <= ' ' || c > '~' || c == ','; })) {
    return fail("expected up to 253 ASCII characters, with no space, comma, :: or leading -");
  }
  to.served_name = text;
  return {};
}

Result<> read_time(std::string_view text, std::optional<Duration>& to) {
  const auto time = parse_duration(text);
  if (!time || *time < 1s) return fail("expected a time such as 5m, of at least 1s");
  to = *time;
  return {};
}

Result<> read_wake_timeout(std::string_view text, Wishes& to) {
  auto read = read_time(text, to.wake_timeout);
  return read && to.wake_timeout > api::standby::longest_timeout ? fail("it is at most 1h") : read;
}

Result<> read_sleep_level(std::string_view text, Wishes& to) {
  if (text != "1" && text != "2") return fail("expected 1 or 2");
  to.sleep_level = text == "2" ? 2 : 1;
  return {};
}

Result<> read_requests(std::string_view text, Wishes& to) {
  to.requests_per_replica = parse_number<std::int32_t>(text);
  if (to.requests_per_replica.value_or(0) < 1) return fail("expected a whole number above 0");
  return {};
}

Result<> read_restart(std::string_view text, Wishes& to) {
  to.restarted_at = text;
  return {};
}

template <auto read, auto member>
Result<> into(std::string_view text, Wishes& to) {
  return read(text, to.*member);
}

struct WishReader {
  std::string_view key;
  Result<> (*read)(std::string_view text, Wishes& to);
};

constexpr std::string_view skip_loader_key = "llmaz.io/skip-model-loader";
constexpr WishReader wish_readers[] = {
    {marks::tolerations, read_tolerations},
    {"drover.dev/service-account", into<read_object_name, &Wishes::service_account>},
    {"drover.dev/priority-class", into<read_object_name, &Wishes::priority_class>},
    {marks::pull_secrets, read_pull_secrets},
    {"drover.dev/min-available", into<read_budget, &Wishes::min_available>},
    {"drover.dev/max-unavailable", into<read_budget, &Wishes::max_unavailable>},
    {marks::token_secret, read_token_secret},
    {"drover.dev/model-cache", into<read_switch, &Wishes::uses_cache>},
    {marks::lora, into<read_switch, &Wishes::lora>},
    {marks::served_name, read_served_name},
    {"drover.dev/flavor-deadline", into<read_time, &Wishes::flavor_deadline>},
    {"drover.dev/managed-capacity", into<read_switch, &Wishes::managed>},
    {"drover.dev/return-to-better-flavor", into<read_switch, &Wishes::returns>},
    {"drover.dev/restarted-at", read_restart},
    {marks::sleep, into<read_switch, &Wishes::sleeps>},
    {"drover.dev/sleep-level", read_sleep_level},
    {"drover.dev/sleep-timeout", into<read_time, &Wishes::sleep_timeout>},
    {"drover.dev/idle-timeout", into<read_time, &Wishes::idle_timeout>},
    {api::standby::timeout_key, read_wake_timeout},
    {"drover.dev/turn", into<read_time, &Wishes::turn>},
    {"drover.dev/requests-per-replica", read_requests},
};

}  // namespace

Checked<Wishes> Wishes::read(const kube::Labels& annotations) {
  Wishes wishes{.skips_loader = kube::value_of(annotations, skip_loader_key) == "true"};
  for (const auto& [key, read] : wish_readers) {
    const auto given = annotations.find(key);
    if (given == annotations.end()) continue;
    // In YAML, the first line's indent counts.
    const std::string_view text =
        read == read_tolerations ? std::string_view(given->second) : trim(given->second);
    if (const auto done = read(text, wishes); !done)
      return object("InvalidAnnotation", "{}: {}", key, done.error().message);
  }
  if (wishes.min_available && wishes.max_unavailable) {
    return object("InvalidAnnotation",
                  "give either drover.dev/min-available or drover.dev/max-unavailable");
  }
  return wishes;
}

kube::Labels annotations_to_pass_on(const kube::Labels& annotations) {
  kube::Labels passed = annotations;
  passed.erase_if([](const auto& each) {
    return each.first != skip_loader_key &&
           !std::ranges::contains(wish_readers, each.first, &WishReader::key);
  });
  return passed;
}

}  // namespace drover::workload
