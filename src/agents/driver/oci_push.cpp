#include "agents/driver/oci_push.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include <boost/json/serialize.hpp>

#include "agents/driver/command.h"
#include "artifacts/checksum.h"
#include "artifacts/web.h"
#include "base/files.h"
#include "base/text.h"
#include "kube/json_text.h"

namespace drover::driver {
namespace {

constexpr std::string_view oci_manifest_type = "application/vnd.oci.image.manifest.v1+json";
constexpr std::string_view oci_index_type = "application/vnd.oci.image.index.v1+json";
constexpr std::string_view oci_artifact_type = "application/vnd.drover.evaluation.v1";
constexpr std::string_view any_manifest_type =
    "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, "
    "application/vnd.docker.distribution.manifest.v2+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json";

// A file of samples may be larger than the pod's memory.
class MappedFile {
 public:
  static Result<MappedFile> open(const std::filesystem::path& path) {
    const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW));
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) return system_failure(path.string());
    MappedFile mapped;
    mapped.size_ = static_cast<std::size_t>(status.st_size);
    if (mapped.size_ == 0) return mapped;
    void* start = ::mmap(nullptr, mapped.size_, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (start == MAP_FAILED) return system_failure(path.string());
    mapped.start_.reset(start, [size = mapped.size_](void* pages) { ::munmap(pages, size); });
    return mapped;
  }

  std::string_view bytes() const { return {static_cast<const char*>(start_.get()), size_}; }

 private:
  std::shared_ptr<void> start_;
  std::size_t size_ = 0;
};

boost::json::object descriptor_of(std::string_view type, std::string_view bytes) {
  return {{"mediaType", type},
          {"digest", "sha256:" + artifacts::sha256_hex(bytes)},
          {"size", bytes.size()}};
}

std::string digest_in(const boost::json::object& descriptor) {
  return std::string(descriptor.at("digest").as_string());
}

std::string_view layer_type(const std::filesystem::path& file) {
  if (file.extension() == ".json") return "application/json";
  return file.extension() == ".jsonl" ? "application/jsonl" : "text/plain";
}

bool is_repository(std::string_view name) {
  return !name.empty() && std::ranges::all_of(split(name, '/'), is_plain_name);
}

Result<Login> registry_login(const Environment& environment, std::string_view host) {
  const std::string path = variable(environment, {"OCI_DOCKER_CONFIG"});
  if (path.empty()) {
    return Login{variable(environment, {"OCI_USERNAME"}), variable(environment, {"OCI_PASSWORD"})};
  }
  return read_file(path).and_then(
      [&](const std::string& text) { return docker_login(text, host); });
}

}  // namespace

Result<OciPush> OciPush::of(const Environment& environment) {
  const std::string address = variable(environment, {"OCI_REGISTRY"});
  auto url = net::Url::parse(address.contains("://") ? address : "https://" + address);
  if (!url || url->address.host.empty() || (url->scheme != "https" && url->scheme != "http")) {
    return fail("the registry is not HOST[:PORT], or that after http://");
  }
  const std::string host = artifacts::authority_of(*url);
  auto login = registry_login(environment, host);
  if (!login) return Failure(login.error());
  const std::string path = url->path + '/' + variable(environment, {"OCI_REPOSITORY"});
  if (host == "docker.io") url->address.host = "registry-1.docker.io";
  const std::string verify = variable(environment, {"OCI_VERIFY_SSL"});
  Trust trust{.verify = verify.empty() || !is_off(verify),
              .bundle = variable(environment, {"OCI_CA_BUNDLE"})};

  OciPush push(Registry(std::move(*url), std::move(*login), std::move(trust), environment));
  push.host_ = host;
  for (const std::string_view step : split(path, '/')) {
    push.repository_ += fmt::format("{}{}", push.repository_.empty() ? "" : "/", step);
  }
  push.tag_ = variable(environment, {"OCI_TAG"});
  push.subject_name_ = variable(environment, {"OCI_SUBJECT"});
  if (!is_repository(push.repository_)) return fail("OCI_REPOSITORY is not a repository's name");
  if (!is_plain_name(push.tag_)) return fail("OCI_TAG is not a tag");
  return push;
}

Task<Result<>> OciPush::check() {
  auto place = co_await begin_upload();
  if (!place) co_return Failure(place.error());
  Registry::Call abandon{"DELETE", std::move(*place)};
  std::ignore = co_await registry_.call(std::move(abandon));  // Or else it expires.
  if (subject_name_.empty()) co_return Result<>();
  auto found = co_await find_subject();
  if (!found) co_return wrap(found.error(), fmt::format("the subject {}", subject_name_));
  co_return found;
}

// It is TAG or sha256:HEX in our repository, or [HOST/]REPOSITORY with :TAG or @sha256:HEX.
Task<Result<>> OciPush::find_subject() {
  std::string_view name = subject_name_;
  if (name.starts_with(host_ + '/')) name.remove_prefix(host_.size() + 1);
  std::string_view repository = repository_;
  std::string_view reference = name;
  if (const auto pinned = cut(name, "@")) {
    if (!pinned->first.empty()) repository = pinned->first.substr(0, pinned->first.find(':'));
    reference = pinned->second;
  } else if (const auto tagged = cut(name, ":"); tagged && tagged->first != "sha256") {
    std::tie(repository, reference) = *tagged;
  }
  if (!is_repository(repository) || !std::ranges::all_of(split(reference, ':'), is_plain_name)) {
    co_return fail("it is not a tag, a digest or a reference in {}", host_);
  }
  Registry::Call asking{"GET", fmt::format("/v2/{}/manifests/{}", repository, reference),
                        std::string(any_manifest_type)};
  const auto answer = co_await registry_.call(std::move(asking));
  if (!answer) co_return Failure(answer.error());
  if (answer->head.status != 200) co_return Registry::refusal(*answer);
  subject_ = descriptor_of(answer->head.get("content-type"), answer->body);
  co_return Result<>();
}

Task<Result<std::string>> OciPush::begin_upload() {
  Registry::Call asking{"POST", fmt::format("/v2/{}/blobs/uploads/", repository_)};
  const auto answer = co_await registry_.call(std::move(asking));
  if (!answer) co_return Failure(answer.error());
  const std::string_view place = answer->head.get("location");
  if (answer->head.status != 202 || place.empty()) co_return Registry::refusal(*answer);
  co_return std::string(place);
}

Task<Result<boost::json::object>> OciPush::push_blob(std::string_view type,
                                                     std::string_view bytes) {
  boost::json::object descriptor = descriptor_of(type, bytes);
  const auto place = co_await begin_upload();
  if (!place) co_return Failure(place.error());
  Registry::Call upload{"PUT",
                        fmt::format("{}{}digest={}", *place, place->contains('?') ? '&' : '?',
                                    net::percent_encode(digest_in(descriptor))),
                        "application/octet-stream", bytes};
  const auto answer = co_await registry_.call(std::move(upload));
  if (!answer) co_return Failure(answer.error());
  if (answer->head.status != 201) co_return Registry::refusal(*answer);
  co_return descriptor;
}

Task<Result<net::Fetched>> OciPush::push_manifest(std::string tag, std::string_view type,
                                                  std::string_view text) {
  Registry::Call upload{"PUT", fmt::format("/v2/{}/manifests/{}", repository_, tag),
                        std::string(type), text};
  auto answer = co_await registry_.call(std::move(upload));
  if (answer && answer->head.status != 201) co_return Registry::refusal(*answer);
  co_return answer;
}

// A registry without the referrers API keeps a subject's referrers in an index, under a tag.
Task<Result<>> OciPush::list_as_referrer(boost::json::object descriptor) {
  std::string tag = digest_in(subject_);
  std::ranges::replace(tag, ':', '-');
  Registry::Call asking{"GET", fmt::format("/v2/{}/manifests/{}", repository_, tag),
                        std::string(oci_index_type)};
  const auto answer = co_await registry_.call(std::move(asking));
  if (!answer) co_return Failure(answer.error());
  if (answer->head.status != 200 && answer->head.status != 404) {
    co_return Registry::refusal(*answer);
  }
  const boost::json::value earlier = kube::parse_json(answer->body).value_or(nullptr);
  const boost::json::value* listed = kube::find_at(earlier, "/manifests");
  boost::json::array manifests;
  if (listed != nullptr && listed->is_array()) manifests = listed->get_array();
  descriptor["artifactType"] = oci_artifact_type;
  if (!std::ranges::contains(manifests, boost::json::value(descriptor))) {
    manifests.emplace_back(std::move(descriptor));
  }
  const std::string index = boost::json::serialize(boost::json::object{
      {"schemaVersion", 2}, {"mediaType", oci_index_type}, {"manifests", manifests}});
  const auto pushed = co_await push_manifest(std::move(tag), oci_index_type, index);
  co_return pushed.transform([](const net::Fetched&) {});
}

Task<Result<std::string>> OciPush::push(std::filesystem::path folder, FileSet files) {
  boost::json::array layers;
  for (const std::filesystem::path& file : files) {
    const auto content = MappedFile::open(file);
    if (!content) co_return Failure(content.error());
    // Some registries refuse an empty layer.
    if (content->bytes().empty()) continue;
    auto layer = co_await push_blob(layer_type(file), content->bytes());
    if (!layer) co_return Failure(layer.error());
    (*layer)["annotations"].emplace_object()["org.opencontainers.image.title"] =
        valid_utf8(file.lexically_relative(folder).string());
    layers.emplace_back(std::move(*layer));
  }
  const auto config = co_await push_blob("application/vnd.oci.empty.v1+json", "{}");
  if (!config) co_return Failure(config.error());
  boost::json::object manifest{{"schemaVersion", 2},
                               {"mediaType", oci_manifest_type},
                               {"artifactType", oci_artifact_type},
                               {"config", *config},
                               {"layers", layers}};
  if (!subject_.empty()) manifest["subject"] = subject_;
  const std::string text = boost::json::serialize(manifest);
  const auto answer = co_await push_manifest(tag_, oci_manifest_type, text);
  if (!answer) co_return Failure(answer.error());
  const boost::json::object descriptor = descriptor_of(oci_manifest_type, text);
  if (!subject_.empty() && answer->head.get("oci-subject").empty()) {
    const auto listed = co_await list_as_referrer(descriptor);
    if (!listed) co_return wrap(listed.error(), "the subject's list of referrers");
  }
  co_return fmt::format("{}/{}:{}@{}", host_, repository_, tag_, digest_in(descriptor));
}

}  // namespace drover::driver
