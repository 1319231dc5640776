#include "artifacts/hub_page.h"
#include "artifacts/web.h"

namespace drover::artifacts {
namespace {

// A whole model repository on ModelScope.
class ModelScope final : public Store {
 public:
  ModelScope(const Source& source, net::Url endpoint, std::string token)
      : repository_(std::move(endpoint)),
        revision_(net::percent_encode(source.revision.empty() ? "master" : source.revision)),
        token_(std::move(token)) {
    repository_.path += fmt::format("/api/v1/models/{}/repo", source.container);
  }

  Task<Outcome<Listing>> list(Web& web) override {
    net::Url url = repository_;
    url.path += "/files";
    url.query = fmt::format("Revision={}&Recursive=True", revision_);
    const auto answer = web.json_of(co_await web.page(std::move(url)));
    if (!answer) co_return Setback(answer.error());
    co_return listing_of(*answer);
  }

  std::vector<std::string> identity() const override {
    return {repository_.scheme, authority_of(repository_), repository_.path, token_};
  }

  void authorize(const net::Url& /*url*/, net::Headers& headers) const override {
    if (!token_.empty()) headers.emplace_back("Cookie", "m_session_id=" + token_);
  }

  Problem refusal(const net::Head& head, std::string_view /*body*/) const override {
    return status_problem(head);
  }

 private:
  Outcome<Listing> listing_of(const boost::json::value& answer) const {
    const auto listed = read_modelscope_page(answer);
    if (!listed) return Setback(listed.error());
    FileList files;
    for (const auto& [path, size, checksum] : *listed) {
      net::Url url = repository_;
      url.query = fmt::format("Revision={}&FilePath={}", revision_, net::percent_encode(path));
      const auto added = files.add({.name = path,
                                    .url = std::move(url),
                                    .size = size,
                                    .checksum = checksum,
                                    .version = checksum.value().hex});
      if (!added) return Setback(added.error());
    }
    return Listing{.files = files.take()};
  }

  net::Url repository_;
  std::string revision_;
  std::string token_;
};

}  // namespace

Outcome<std::unique_ptr<Store>> modelscope_store(const Download& job) {
  const Credentials ambient = settings_of(job.environment);
  const std::string domain = setting(ambient, {"MODELSCOPE_DOMAIN"});
  auto endpoint =
      parse_endpoint(domain.empty() ? "www.modelscope.cn" : domain, "MODELSCOPE_DOMAIN");
  if (!endpoint) return Setback(endpoint.error());
  return std::make_unique<ModelScope>(job.source, std::move(*endpoint),
                                      setting(ambient, {"MODELSCOPE_API_TOKEN"}));
}

}  // namespace drover::artifacts
