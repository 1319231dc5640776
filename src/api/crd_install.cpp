#include "api/crd_install.h"

#include <algorithm>

#include "base/text.h"
#include "kube/crd.h"
#include "kube/json_text.h"

namespace drover::api {
namespace {

constexpr int most_crd_attempts = 5;

bool has_part(const boost::json::value& value, std::string_view pointer) {
  return kube::find_at(value, pointer) != nullptr;
}

// The schema is one atomic field, so whoever applies a different one takes it over, and leaves our
// annotation to its earlier writer or drops it. Early versions of `drover up` wrote no annotation.
bool has_our_schema(const boost::json::value& crd) {
  if (kube::string_at(crd, "/spec/group") == "drover.dev") return true;
  if (!has_part(crd, "/metadata/managedFields/0")) return false;
  const auto& writers = crd.at_pointer("/metadata/managedFields").get_array();
  return std::ranges::any_of(writers, [](const boost::json::value& writer) {
    return has_part(writer, "/fieldsV1/f:spec/f:versions") &&
           (kube::string_at(writer, "/manager") == "drover-up" ||
            has_part(writer, "/fieldsV1/f:metadata/f:annotations/f:drover.dev~1defined-by"));
  });
}

std::vector<int> defining_version(const boost::json::value& crd) {
  std::vector<int> numbers;
  for (const std::string_view part :
       split(kube::string_at(crd, "/metadata/annotations/drover.dev~1defined-by"), '.'))
    numbers.push_back(parse_number<int>(part).value_or(0));
  return numbers;
}

Task<kube::ApiResult<CrdFate>> try_to_install(kube::Client& client, boost::json::value crd) {
  const kube::Key key{"", std::string(kube::string_at(crd, "/metadata/name"))};
  const auto before = co_await client.get(kube::crd_resource, key);
  if (!before && !before.error().not_found()) co_return kube::ApiFailure(before.error());
  if (before) {
    if (!has_our_schema(*before)) co_return CrdFate::foreign;
    if (defining_version(*before) > defining_version(crd)) co_return CrdFate::newer;
    crd.set_at_pointer("/metadata/resourceVersion",
                       kube::string_at(*before, "/metadata/resourceVersion"));
  }
  const auto applied = co_await kube::install_crd(client, std::move(crd));
  if (!applied) co_return kube::ApiFailure(applied.error());
  if (!before) co_return CrdFate::installed;
  const auto after = co_await client.get(kube::crd_resource, key);
  co_return after.transform([&](const boost::json::value& stored) {
    return stored.at("spec") == before->at("spec") ? CrdFate::unchanged : CrdFate::upgraded;
  });
}

}  // namespace

boost::json::value with_our_version(boost::json::value crd) {
  crd.set_at_pointer("/metadata/annotations/drover.dev~1defined-by", DROVER_VERSION);
  return crd;
}

Task<Result<CrdFate>> install_unless_foreign(kube::Client& client, boost::json::value crd) {
  crd = with_our_version(std::move(crd));
  for (int attempt = 1;; ++attempt) {
    const auto fate = co_await try_to_install(client, crd);
    if (fate) co_return *fate;
    if (!fate.error().conflict() || attempt == most_crd_attempts)
      co_return wrap(fate.error(), kube::string_at(crd, "/metadata/name"));
  }
}

}  // namespace drover::api
