#include "capacity/controller.h"

#include <sys/stat.h>

#include "base/log.h"
#include "capacity/leader.h"
#include "capacity/planner/catalog.h"
#include "kube/campaign.h"

namespace drover::capacity {
namespace {

// It follows links, since a mounted ConfigMap changes by swapping one.
std::array<std::int64_t, 4> version_of(const std::filesystem::path& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) return {};
  return {static_cast<std::int64_t>(status.st_ino), status.st_size, status.st_ctim.tv_sec,
          status.st_ctim.tv_nsec};
}

}  // namespace

struct Controller::Parts {
  Parts(kube::Manager& its_manager, Metrics& all, const std::string& ns, Duration lease,
        Options options)
      : manager(&its_manager),
        home{ns, "drover-capacity"},
        settings(std::move(options)),
        metrics(all),
        watches(*manager, settings.batch),
        campaign(*manager, all, home, lease) {}

  Task<> follow_catalog() {
    std::optional<std::array<std::int64_t, 4>> known;
    while (true) {
      if (const auto version = version_of(settings.catalog);
          std::exchange(known, version) != version) {
        auto read = [file = settings.catalog] { return read_catalog(file); };
        use(co_await in_thread(std::move(read)));
      }
      co_await sleep_for(1s);
    }
  }

  void use(Result<Catalog> catalog) {
    metrics.catalog_invalid.Set(catalog ? 0 : 1);
    if (!catalog) {
      metrics.catalog_errors.Increment();
      log::warn("keeping the last good catalogue", {{"error", catalog.error().message}});
      return;
    }
    log::info("read the catalogue", {{"types", catalog->size()}});
    watches.set_catalog(std::make_shared<const Catalog>(std::move(*catalog)));
  }

  Task<> lead() {
    managed::Leader leader(*manager, home, settings, watches, metrics);
    co_await leader.run();
  }

  Task<> lead_when_elected() {
    co_await manager->wait_synced();
    while (!settings.catalog.empty() && !watches.has_catalog()) co_await watches.changed().wait();
    co_await campaign.run([this] { return lead(); });
  }

  kube::Manager* manager;
  kube::Key home;
  Settings settings;
  managed::CapacityMetrics metrics;
  managed::Watches watches;
  kube::Campaign campaign;
  TaskGroup tasks;
};

Controller::Controller(kube::Manager& manager, Metrics& metrics, const std::string& ns,
                       Duration lease, Options options)
    : parts_(std::make_unique<Parts>(manager, metrics, ns, lease, std::move(options))) {
  if (!parts_->settings.catalog.empty()) parts_->tasks.spawn(parts_->follow_catalog());
  parts_->tasks.spawn(parts_->lead_when_elected());
}

Controller::~Controller() = default;

Result<> Controller::check(const Options& options) {
  if (options.catalog.empty()) return {};
  return read_catalog(options.catalog).transform([](const Catalog&) {});
}

Task<> Controller::resign() {
  parts_->tasks.cancel();
  return parts_->campaign.release();
}

}  // namespace drover::capacity
