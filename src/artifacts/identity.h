#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "artifacts/problem.h"
#include "artifacts/sigv4.h"
#include "base/loop.h"

namespace drover::artifacts {

// What gets a request into a bucket: a key to sign it with, or Google's token.
struct Pass {
  AccessKey key;
  std::string bearer;
  Duration lifetime{};
};

// The identity that a cloud gives a pod, and the short-lived pass that it was last traded for.
class Identity {
 public:
  // IRSA or EKS Pod Identity, if their variables are set; otherwise null. Neither asks anybody yet.
  static Outcome<std::unique_ptr<Identity>> of_aws(const Environment& environment,
                                                   std::string_view region);
  // GKE's. No variable says whether there is one.
  static Outcome<std::unique_ptr<Identity>> of_google(const Environment& environment);

  enum class Kind : std::uint8_t { web_identity, container, google };
  Identity(Kind kind, net::Url issuer, Environment environment)
      : kind_(kind), issuer_(std::move(issuer)), environment_(std::move(environment)) {}

  // One attempt. Callers that come meanwhile wait for it.
  Task<Outcome<>> renew_if_due();
  // The store has refused the pass before its time.
  void expire() { renew_at_ = expires_at_ = Instant(); }

  const Pass& pass() const { return pass_; }
  std::string name() const;

 private:
  Task<Outcome<Pass>> ask() const;

  Kind kind_;
  net::Url issuer_;
  Environment environment_;
  Pass pass_;
  Instant renew_at_;
  Instant expires_at_;
  bool renewing_ = false;
  Event renewed_;
};

// From the answer of its issuer.
Outcome<Pass> read_pass(Identity::Kind kind, std::string_view body);

}  // namespace drover::artifacts
