#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

namespace drover::routing {

struct Outcomes {
  Outcomes& operator+=(const Outcomes& more) {
    requests += more.requests;
    failed += more.failed;
    return *this;
  }

  std::int64_t requests = 0;
  std::int64_t failed = 0;

  bool operator==(const Outcomes&) const = default;
};

// By "WATCH/TARGET", where WATCH is `Rewrite::watch`.
using OutcomesByTarget = std::map<std::string, Outcomes, std::less<>>;
std::string outcome_key(std::string_view watch, std::string_view target);

// How the requests of watched rewrites have ended. Any thread may use it.
class OutcomeBook {
 public:
  void count(const std::string& key, bool failed);

  // It forgets all other keys.
  OutcomesByTarget read(const std::set<std::string, std::less<>>& keys);

 private:
  std::mutex mutex_;
  OutcomesByTarget counts_;
};

// Counts one request, by the last status that it was told. One that was told none, or whose client
// left, says nothing of the model.
class OutcomeEntry {
 public:
  OutcomeEntry() = default;
  OutcomeEntry(const OutcomeEntry&) = delete;
  OutcomeEntry& operator=(const OutcomeEntry&) = delete;
  ~OutcomeEntry() {
    if (book_ != nullptr && status_ != 0) book_->count(key_, status_ >= 400);
  }

  void open(OutcomeBook& book, std::string_view watch, std::string_view target) {
    book_ = &book;
    key_ = outcome_key(watch, target);
  }
  void set_status(int status) { status_ = status; }

 private:
  OutcomeBook* book_ = nullptr;
  std::string key_;
  int status_ = 0;
};

}  // namespace drover::routing
