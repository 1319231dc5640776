#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <boost/json.hpp>

#include "base/files.h"
#include "base/yaml.h"
#include "kube/client.h"
#include "net/client.h"
#include "tests/support/check.h"

namespace drover::kube {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

inline json::value parsed(std::string_view yaml_text) { return must(yaml::parse(yaml_text)); }

struct Thing {
  static constexpr Resource resource{"test.dev", "v1", "Thing", "things"};

  ObjectMeta metadata;
  std::int32_t size = 0;
};
BOOST_DESCRIBE_STRUCT(Thing, (), (metadata, size))

// A folder that goes with the test.
class Scratch {
 public:
  Scratch() {
    std::string name = std::filesystem::temp_directory_path() / "drover-kube-XXXXXX";
    ensure(::mkdtemp(name.data()) != nullptr, "a temporary folder can be made");
    root = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(root); }

  std::filesystem::path write(const std::string& name, std::string_view text,
                              mode_t mode = 0600) const {
    std::filesystem::create_directories((root / name).parent_path());
    must(write_file(root / name, text, mode));
    return root / name;
  }

  std::filesystem::path root;
};

// What a scripted request gets.
struct Answer {
  enum class Then : std::uint8_t { ends, ends_in_a_minute, breaks, stays_silent, is_down };

  int status = 200;  // 0 for no response at all.
  std::string body = "{}";
  Then then = Then::ends;
  std::optional<Duration> retry_after;

  static Answer of(std::string_view yaml_text) {
    return {.body = json::serialize(parsed(yaml_text))};
  }
  static Answer refusal(int code, std::string_view reason, std::optional<Duration> wait = {}) {
    const json::object status{{"kind", "Status"}, {"code", code}, {"reason", reason}};
    return {.status = code, .body = json::serialize(status), .retry_after = wait};
  }
  static Answer broken() { return {.status = 0, .then = Then::breaks}; }
  static Answer down() { return {.status = 0, .then = Then::is_down}; }
  static Answer silence() { return {.status = 0, .then = Then::stays_silent}; }
};

// Plays back answers on simulated time, to check what takes minutes on a real server. Requests
// beyond the script get `otherwise`.
class Script : public Transport {
 public:
  struct Seen : net::Request {
    Duration at;
  };

  std::deque<Answer> answers;
  std::function<Answer(const net::Request&)> otherwise = [](auto&) { return Answer::silence(); };
  std::vector<Seen> requests;

  Task<Result<std::unique_ptr<Incoming>>> send(const net::Request& request,
                                               Duration timeout) override {
    requests.push_back({request, now() - start_});
    if (answers.empty()) answers.push_back(otherwise(request));
    Answer answer = std::move(answers.front());
    answers.pop_front();
    if (answer.status != 0) co_return std::make_unique<Playback>(std::move(answer));
    if (answer.then == Answer::Then::breaks) co_return fail(Cause::closed, "connection reset");
    if (answer.then == Answer::Then::is_down) co_return fail(Cause::unreachable, "refused");
    co_await sleep_for(timeout);
    co_return fail(Cause::timeout, "timed out");
  }

 private:
  // In pieces of 7 bytes, so that nothing can rely on where they end.
  class Playback : public Incoming {
   public:
    explicit Playback(Answer answer) : answer_(std::move(answer)), rest_(answer_.body) {
      status = answer_.status;
      retry_after = answer_.retry_after;
    }

    Task<Result<std::string_view>> read(Instant deadline) override {
      const std::string_view piece = rest_.substr(0, 7);
      rest_.remove_prefix(piece.size());
      if (!piece.empty() || answer_.then == Answer::Then::ends) co_return piece;
      if (answer_.then == Answer::Then::breaks) co_return fail(Cause::closed, "connection reset");
      if (answer_.then == Answer::Then::ends_in_a_minute) {
        co_await sleep_for(1min);
        co_return piece;
      }
      co_await sleep_until(deadline);
      co_return fail(Cause::timeout, "timed out");
    }

   private:
    Answer answer_;
    std::string_view rest_;
  };

  Instant start_ = now();
};

class Simulated : public testing::Test {
 protected:
  static void pass(Duration time) { block_on(sleep_for(time)); }

  Loop loop{Loop::Time::simulated};
};

class Scripted : public Simulated {
 protected:
  const std::string& target(std::size_t request) const {
    return script->requests.at(request).target;
  }
  Duration wait_before(std::size_t request) const {
    return script->requests.at(request).at - script->requests.at(request - 1).at;
  }

  Script* script = new Script();
  Client client{std::unique_ptr<Transport>(script)};
};

}  // namespace drover::kube
