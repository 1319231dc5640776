#include <algorithm>

#include "artifacts/bucket_access.h"
#include "artifacts/bucket_page.h"
#include "artifacts/web.h"

namespace drover::artifacts {
namespace {

// A prefix or an object in S3, or in a store that speaks its protocol.
class Bucket final : public Store {
 public:
  Bucket(BucketAccess access, std::string path, std::unique_ptr<Identity> identity)
      : access_(std::move(access)), path_(std::move(path)), identity_(std::move(identity)) {}

  Task<Outcome<Listing>> list(Web& web) override {
    const bool is_prefix = path_.empty() || path_.ends_with('/');
    auto files = co_await files_under(web, is_prefix ? path_ : path_ + '/');
    if (files && !files->empty()) co_return Listing{.files = std::move(*files)};
    if_missing_ = files ? Problem{Problem::Kind::not_found, "the bucket has nothing at this path"}
                        : files.error();
    // A key may be allowed to read an object and not to list.
    const bool may_be_object = files || files.error().kind == Problem::Kind::denied;
    if (is_prefix || !may_be_object) co_return Setback(*if_missing_);
    co_return Listing{.files = std::vector(1, unlisted(path_)), .single = true};
  }

  Task<Outcome<Listing>> find(Web& web, std::vector<std::string> names) override {
    std::string start = names.front();
    for (const std::string& name : names) {
      start.erase(std::ranges::mismatch(start, name).in1, start.end());
    }
    auto files = co_await files_under(web, path_, std::move(start));
    if (files) co_return only_named(std::move(*files), names);
    if (files.error().code != "AccessDenied") co_return Setback(files.error());
    Listing listing;
    for (const std::string& name : names) listing.files.push_back(unlisted(path_ + name));
    co_return listing;
  }

  Task<Outcome<>> prepare() const override {
    if (!identity_) co_return Outcome<>();
    co_return co_await identity_->renew_if_due();
  }

  std::vector<std::string> identity() const override {
    const net::Url place = access_.url("");
    const auto& [id, secret, session] = access_.key;
    return {place.scheme, authority_of(place),
            place.path,   access_.region,
            id,           secret,
            session,      fmt::to_string(access_.verify_etag)};
  }

  void authorize(const net::Url& url, net::Headers& headers) const override {
    const Pass& pass = identity_ ? identity_->pass() : Pass{.key = access_.key};
    if (!pass.bearer.empty()) headers.emplace_back("Authorization", "Bearer " + pass.bearer);
    if (pass.key.id.empty()) return;
    if (url.query.empty()) headers.emplace_back("x-amz-checksum-mode", "ENABLED");
    sign_get(url, headers, pass.key, access_.region, wall_now());
  }

  Problem refusal(const net::Head& head, std::string_view body) const override {
    const std::string code = xml_text(body, "Code");
    Problem found = status_problem(head, code);
    if (if_missing_ && (head.status == 404 || is_placeholder(head))) return *if_missing_;
    if (identity_ && (code == "ExpiredToken" || head.status == 401)) {
      identity_->expire();
      found.kind = Problem::Kind::transient;
    } else if (code == "RequestTimeTooSkewed") {
      found.kind = Problem::Kind::transient;
      found.message += ": this machine's clock is wrong";
    } else if (code == "ExpiredToken" || code == "InvalidToken") {
      found.kind = Problem::Kind::denied;
      found.message += ": renew aws_session_token and the keys that go with it";
    } else if (code == "AuthorizationHeaderMalformed" || head.status == 301) {
      found.kind = Problem::Kind::denied;
      found.message += ": check the region and the endpoint";
    } else if (found.kind == Problem::Kind::denied) {
      found.message += access_.key.id.empty()
                           ? fmt::format(" to an anonymous request: set {}", access_.key_names)
                           : fmt::format(": check {}, and that they may list and read the path",
                                         access_.key_names);
    }
    return found;
  }

  // Another region wants a signature of its own, which a plain redirect would not carry.
  bool follows(const net::Head& redirect) const override { return !other_region(redirect, ""); }

  // Some stores serve a folder as an empty object.
  bool is_placeholder(const net::Head& head) const override {
    return if_missing_ && head.status == 200 && head.get("content-length") == "0";
  }

  std::optional<Checksum> checksum_of(const net::Head& head) const override {
    if (auto announced = announced_checksum(head)) return announced;
    // An ETag is the MD5 of an object that was put in one part and not encrypted under a key of
    // the user's. Those of several parts end in "-N", which is not hexadecimal.
    const std::string_view encryption = head.get("x-amz-server-side-encryption");
    if (!access_.verify_etag || (!encryption.empty() && encryption != "AES256") ||
        head.get("x-amz-storage-class") == "EXPRESS_ONEZONE") {
      return std::nullopt;
    }
    std::string etag(head.get("etag"));
    std::erase(etag, '"');
    return Checksum::from_hex("md5", etag);
  }

 private:
  RemoteFile unlisted(const std::string& key) const {
    return {.name = key.substr(key.rfind('/') + 1),
            .url = access_.url(key),
            .version = sha256_hex(access_.bucket + '/' + key)};
  }

  std::optional<std::string> other_region(const net::Head& head, std::string_view body) const {
    std::string region(head.get("x-amz-bucket-region"));
    if (region.empty()) region = xml_text(body, "Region");
    if (!is_region(region) || region == access_.region) return std::nullopt;
    return region;
  }

  Task<Outcome<BucketPage>> page_of(Web& web, std::string query) {
    for (bool moved = false;; moved = true) {
      net::Url url = access_.url("");
      url.query = query;
      const auto page = co_await web.page(std::move(url));
      if (!page) co_return Setback(page.error());
      if (page->head.status == 200) co_return BucketPage::parse(page->body);
      auto region = other_region(page->head, page->body);
      if (!region || moved) co_return Setback(refusal(page->head, page->body));
      access_.region = std::move(*region);
    }
  }

  // Those whose names, which leave out `prefix`, begin with `start`.
  Task<Outcome<std::vector<RemoteFile>>> files_under(Web& web, std::string prefix,
                                                     std::string start = {}) {
    FileList files;
    std::string resume;
    for (int pages = 0; pages < max_listing_pages; ++pages) {
      const auto page = co_await page_of(
          web, fmt::format("{}list-type=2&prefix={}", resume, net::percent_encode(prefix + start)));
      if (!page) co_return Setback(page.error());
      for (const auto& [key, size, version] : page->objects) {
        // Consoles mark a folder with an empty object.
        if (!key.starts_with(prefix) || key.ends_with('/')) continue;
        const auto added = files.add({.name = key.substr(prefix.size()),
                                      .url = access_.url(key),
                                      .size = size,
                                      .version = sha256_hex(version)});
        if (!added) co_return Setback(added.error());
      }
      if (page->continuation.empty()) co_return files.take();
      resume = fmt::format("continuation-token={}&", net::percent_encode(page->continuation));
    }
    co_return invalid("the list of objects has more than {} pages", max_listing_pages);
  }

  BucketAccess access_;
  std::string path_;
  std::unique_ptr<Identity> identity_;
  std::optional<Problem> if_missing_;  // Why the path was no prefix, should it be no object either.
};

}  // namespace

Outcome<std::unique_ptr<Store>> bucket_store(const Download& job) {
  auto access = BucketAccess::of(job);
  if (!access) return Setback(access.error());
  return bucket_store(std::move(*access), job.source.path, nullptr);
}

std::unique_ptr<Store> bucket_store(BucketAccess access, std::string path,
                                    std::unique_ptr<Identity> identity) {
  return std::make_unique<Bucket>(std::move(access), std::move(path), std::move(identity));
}

}  // namespace drover::artifacts
