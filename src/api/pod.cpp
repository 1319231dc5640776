#include "api/pod.h"

#include <algorithm>
#include <array>

#include "base/text.h"

template const drover::kube::Codec& drover::kube::codec_of<drover::api::Pod>();

namespace drover::api {
namespace {

constexpr std::array<std::string_view, 7> flags_that_are_read{
    "--port",      "--enable-lora",   "--max-lora-rank",   "--config",
    "--max-loras", "--max-cpu-loras", "--max-loaded-loras"};

// A command is often one string for a shell, so every argument is split again.
std::vector<std::string_view> words_of(const Container& container) {
  constexpr std::string_view separators = " \t\r\n\\\"';=";
  std::vector<std::string_view> words;
  for (const auto* list : {&container.command, &container.args}) {
    for (std::string_view rest : *list) {
      while (!rest.empty()) {
        const std::size_t length = std::min(rest.find_first_of(separators), rest.size());
        if (length > 0) words.push_back(rest.substr(0, length));
        const bool is_comment = rest.starts_with('#');
        rest.remove_prefix(std::min(is_comment ? rest.find('\n') : length + 1, rest.size()));
      }
    }
  }
  return words;
}

void slim_container(Container& container) {
  const std::vector<std::string_view> words = words_of(container);
  std::vector<std::string> kept;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (!words[i].starts_with("--")) continue;
    std::string flag(words[i]);
    std::ranges::replace(flag, '_', '-');  // vLLM takes both.
    if (!std::ranges::contains(flags_that_are_read, flag)) continue;
    const std::string_view value = i + 1 < words.size() ? words[i + 1] : "";
    kept.push_back(fmt::format("{}={}", flag, truncate(value, 16)));
  }
  container.command = std::vector<std::string>();
  container.args = std::move(kept);
}

}  // namespace

std::optional<std::string_view> Container::flag(std::string_view wanted) const {
  std::optional<std::string_view> last;
  for (const std::string& each : args) {
    if (const auto parts = cut(each, "="); parts && parts->first == wanted) last = parts->second;
  }
  return last;
}

void Pod::slim() {
  std::erase_if(status.conditions,
                [](const kube::Condition& each) { return each.type != "Ready"; });
  status.conditions.shrink_to_fit();
  std::ranges::for_each(spec.containers, slim_container);
  std::ranges::for_each(spec.init_containers, slim_container);
}

bool is_serving(const Pod& pod) {
  return !pod.metadata.deletion_timestamp && !pod.status.pod_ip.empty() &&
         kube::is_true(pod.status.conditions, "Ready");
}

}  // namespace drover::api
