#include "overview/read.h"

#include <algorithm>

#include "base/async.h"
#include "kube/json_text.h"
#include "overview/objects.h"
#include "workload/dual.h"

namespace drover::overview {
namespace {

constexpr const char* usual_home = "drover-system";

bool offers_gpus(const api::Node& node) {
  return std::ranges::any_of(node.status.capacity, [](const auto& resource) {
    return workload::is_accelerator(resource.first) && resource.second > Quantity();
  });
}

class Survey {
 public:
  Survey(kube::Client* client, Reach reach) : client_(client), reach_(std::move(reach)) {
    objects_.ns = reach_.ns;
  }

  Task<Result<Objects>> run() {
    TaskGroup lists;
    for (const Shelf& shelf : shelves()) {
      if (is_wanted(shelf)) lists.spawn(fill(&shelf));
    }
    co_await lists.join();
    // Last, so that no status is newer than the pods that it is held against.
    if (!failure_ && reach_.depth != Reach::Depth::names) co_await fill_pods();
    if (failure_) co_return Failure(*failure_);
    std::ranges::stable_sort(objects_.gaps, {}, &Gap::resource);
    objects_.now = wall_now();
    co_return std::move(objects_);
  }

 private:
  bool is_wanted(const Shelf& shelf) const {
    if (shelf.resource == Pod::resource) return false;
    if (reach_.depth == Reach::Depth::overview) return shelf.use == Shelf::Use::always;
    return reach_.depth == Reach::Depth::explanations ||
           (shelf.use != Shelf::Use::explanations && shelf.resource != kube::Lease::resource);
  }

  Task<kube::ApiResult<std::string>> list(const Shelf* shelf, kube::Scope scope) {
    std::optional<Gap> unreadable;
    const auto read = [&](boost::json::array& items) {
      for (const boost::json::value& item : items) {
        const Result<> added = shelf->add(objects_, item);
        if (added || unreadable) continue;
        unreadable = {
            resource_name(shelf->resource), "Unreadable",
            fmt::format("{}: {}", kube::string_at(item, "/metadata/name"), added.error().message)};
      }
    };
    const kube::PageReader reader{[&] { shelf->clear(objects_); }, read};
    auto listed = co_await client_->list(shelf->resource, std::move(scope), reader);
    if (!listed) shelf->clear(objects_);
    if (listed && unreadable) objects_.gaps.push_back(std::move(*unreadable));
    co_return listed;
  }

  void note(const Shelf& shelf, const kube::ApiError& error) {
    if (error.code == 0 || error.code == 401) {
      failure_ = Error{fmt::format("cannot read the cluster: {}", error.message), error.cause};
      return;
    }
    const char* reason = error.code == 403 ? "Forbidden" : "Failed";
    objects_.gaps.push_back({resource_name(shelf.resource),
                             error.code == 404 ? "NotInstalled" : reason, error.message});
  }

  Task<> fill(const Shelf* shelf) {
    if (shelf->resource == kube::Lease::resource) co_return co_await fill_leases(shelf);
    kube::Scope scope{.ns = shelf->resource.namespaced ? reach_.ns : ""};
    if (shelf->resource == Warning::resource) scope.fields = "type=Warning";
    if (const auto listed = co_await list(shelf, scope); !listed) note(*shelf, listed.error());
  }

  Task<> fill_leases(const Shelf* shelf) {
    const kube::Scope wide{.ns = reach_.home, .fields = "metadata.namespace!=kube-node-lease"};
    const auto listed = co_await list(shelf, wide);
    if (listed) co_return;
    if (listed.error().code == 403 && reach_.home.empty()) {
      const kube::Scope usual{.ns = usual_home};
      // That is a guess, so it tells nothing unless Drover is there.
      if (const auto guessed = co_await list(shelf, usual); guessed && !objects_.leases.empty())
        co_return;
    }
    note(*shelf, listed.error());
  }

  // Other namespaces' pods tell which GPUs are free.
  Task<> fill_pods() {
    const Shelf* shelf = &*std::ranges::find(shelves(), Pod::resource, &Shelf::resource);
    const bool needs_all = !reach_.ns.empty() && std::ranges::any_of(objects_.nodes, offers_gpus);
    if (needs_all) {
      const kube::Scope everywhere;
      if (const auto all = co_await list(shelf, everywhere); all) co_return;
    }
    const kube::Scope own{.ns = reach_.ns};
    if (const auto listed = co_await list(shelf, own); !listed) {
      note(*shelf, listed.error());
    } else if (needs_all) {
      objects_.gaps.push_back(
          {"pods", "Partial", "GPUs that other namespaces hold are shown as free"});
    }
  }

  kube::Client* client_;
  Reach reach_;
  Objects objects_;
  std::optional<Error> failure_;
};

}  // namespace

Task<Result<Objects>> read_objects(kube::Client* client, Reach reach) {
  Survey survey(client, std::move(reach));
  co_return co_await survey.run();
}

Task<Result<Overview>> read_overview(kube::Client* client, Reach reach) {
  const Result<Objects> objects = co_await read_objects(client, std::move(reach));
  co_return objects.transform(summarize);
}

}  // namespace drover::overview
