#include <algorithm>

#include "artifacts/folder.h"
#include "artifacts/hub_page.h"
#include "artifacts/web.h"
#include "base/text.h"
#include "kube/json_text.h"

namespace drover::artifacts {
namespace {

constexpr std::size_t max_commit_size = 128;

// A model repository on Hugging Face, or on a mirror of it.
class Hub final : public Store {
 public:
  Hub(Source source, net::Url endpoint, std::string token)
      : source_(std::move(source)), endpoint_(std::move(endpoint)), token_(std::move(token)) {}

  Task<Outcome<Listing>> list(Web& web) override {
    if (auto pinned = co_await pin_commit(web); !pinned) co_return Setback(pinned.error());
    const std::string& path = source_.path;
    auto files = co_await files_in(web, path, true);
    if (!files && files.error().kind != Problem::Kind::not_found) co_return Setback(files.error());
    if (files && !files->empty()) co_return Listing{.files = std::move(*files)};
    if (path.empty()) co_return problem(Problem::Kind::not_found, "the repository has no files");

    // The hub lists only folders, so a file is looked for in its parent.
    const std::size_t slash = path.rfind('/');
    files = co_await files_in(web, path.substr(0, path.contains('/') ? slash : 0), false);
    if (!files) co_return Setback(files.error());
    std::erase_if(*files, [&](const auto& file) { return file.name != path.substr(slash + 1); });
    if (files->size() == 1) co_return Listing{.files = std::move(*files), .single = true};
    co_return problem(Problem::Kind::not_found, "the repository has no {}", quoted_name(path));
  }

  std::vector<std::string> identity() const override {
    return {endpoint_.scheme, authority_of(endpoint_), endpoint_.path, token_};
  }

  void authorize(const net::Url& /*url*/, net::Headers& headers) const override {
    if (!token_.empty()) headers.emplace_back("Authorization", "Bearer " + token_);
  }

  Problem refusal(const net::Head& head, std::string_view /*body*/) const override {
    const std::string_view code = head.get("x-error-code");
    Problem found = status_problem(head, code);
    if (code == "GatedRepo") {
      found.message += fmt::format(
          ": the repository is gated; accept its licence on the hub, and {} huggingface_token to a "
          "token of that account",
          token_.empty() ? "set" : "be sure to set");
    } else if (found.kind == Problem::Kind::denied) {
      // The hub tells nobody which private repositories exist.
      found.message += token_.empty()
                           ? ": the repository is private or does not exist; check its name, or "
                             "set huggingface_token"
                           : ": check that huggingface_token is valid and may read the "
                             "repository, and that any licence was accepted";
    } else if (code == "RevisionNotFound") {
      found.message += ": the repository has no such branch, tag or commit";
    }
    return found;
  }

 private:
  net::Url url_of(std::string_view path, std::string query = {}) const {
    net::Url url = endpoint_;
    url.path += path;
    url.query = std::move(query);
    return url;
  }

  std::string revision() const {
    return net::percent_encode(source_.revision.empty() ? "main" : source_.revision);
  }

  // A branch may move while we download, so everything else is asked of its commit.
  Task<Outcome<>> pin_commit(Web& web) {
    const auto model = web.json_of(co_await web.page(
        url_of(fmt::format("/api/models/{}/revision/{}", source_.container, revision()))));
    if (!model) co_return Setback(model.error());
    commit_ = net::percent_encode(kube::string_at(*model, "/sha"));
    if (commit_.empty() || commit_.size() > max_commit_size) {
      co_return transient("the hub names no commit for the revision");
    }
    co_return Outcome<>();
  }

  // Those of one page that lie under `prefix`, named without it.
  Outcome<> add_files(const boost::json::value& page, std::string_view prefix,
                      FileList& files) const {
    const auto listed = read_hugging_face_page(page, prefix);
    if (!listed) return Setback(listed.error());
    for (const auto& [path, size, checksum] : *listed) {
      auto added = files.add({.name = path.substr(prefix.size()),
                              .url = url_of(fmt::format("/{}/resolve/{}/{}", source_.container,
                                                        commit_, encode_path(path))),
                              .size = size,
                              .checksum = checksum,
                              .version = checksum ? checksum->hex : commit_});
      if (!added) return added;
    }
    return {};
  }

  Task<Outcome<std::vector<RemoteFile>>> files_in(Web& web, std::string folder, bool recursive) {
    auto files = co_await tree(web, commit_, folder, recursive);
    // Some mirrors list a branch and not its commit, and unlike the hub give no reason. Should the
    // branch move meanwhile, the checksums will not match.
    if (files || files.error().status != 404 || !files.error().code.empty()) co_return files;
    co_return co_await tree(web, revision(), folder, recursive);
  }

  Task<Outcome<std::vector<RemoteFile>>> tree(Web& web, std::string at, std::string folder,
                                              bool recursive) {
    net::Url url = url_of(fmt::format("/api/models/{}/tree/{}{}{}", source_.container, at,
                                      folder.empty() ? "" : "/", encode_path(folder)),
                          fmt::format("recursive={}&expand=false", recursive));
    if (!folder.empty()) folder += '/';
    FileList files;
    for (int pages = 0; pages < max_listing_pages; ++pages) {
      const auto page = co_await web.page(url);
      const auto added = web.json_of(page).and_then(
          [&](const boost::json::value& entries) { return add_files(entries, folder, files); });
      if (!added) co_return Setback(added.error());
      const std::string_view link = next_link(page->head.get("link"));
      if (link.empty()) co_return files.take();
      // Mirrors pass on links to the hub itself. Staying here also keeps the token here.
      const auto next = cut(link, "?");
      if (!next) co_return transient("the hub's link to the next page has no cursor");
      url.query = next->second;
    }
    co_return invalid("the list of files has more than {} pages", max_listing_pages);
  }

  Source source_;
  net::Url endpoint_;
  std::string token_;
  std::string commit_;
};

}  // namespace

Outcome<std::unique_ptr<Store>> hub_store(const Download& job) {
  const Credentials ambient = settings_of(job.environment);
  std::string usual = setting(ambient, {"HF_ENDPOINT"});
  if (usual.empty()) usual = "https://huggingface.co";
  const std::string chosen = setting(job.credentials, {"huggingface_endpoint", "hf_endpoint"});
  auto endpoint = parse_endpoint(chosen.empty() ? usual : chosen, "hf_endpoint");
  if (!endpoint) return Setback(endpoint.error());

  std::string token = setting(job.credentials,
                              {"huggingface_token", "hf_token", "hugging_face_hub_token", "token"});
  // Whoever writes a Secret must not be able to have the pod's own token sent to them.
  if (token.empty() && (chosen.empty() || chosen == usual)) {
    token = setting(ambient, {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  }
  return std::make_unique<Hub>(job.source, std::move(*endpoint), std::move(token));
}

}  // namespace drover::artifacts
