#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <boost/json/object.hpp>

#include "local/folder.h"
#include "net/dial.h"

// The files in a cluster's credentials folder. The API server, etcd and the node agent each trust
// an authority of their own (api-ca, etcd-ca, node-ca), so a client of one is nobody to the others.
namespace drover::local {

// Keeps the authorities' keys and the key that signs tokens, and writes all else anew. A copy of an
// earlier kubeconfig therefore stays valid, and a lost or damaged file mends itself.
Result<> write_credentials(const Folder& folder, std::uint16_t api_port);

// `user` is the kubeconfig's entry of that name: a token, a token's file or a certificate.
std::string kubeconfig_text(std::uint16_t api_port, std::string_view authority_pem,
                            boost::json::object user, std::string_view ns = "default");

// A loopback port whose certificate `authority` signed, to be called as `client`.
Result<net::Origin> secured_origin(const Folder& folder, std::uint16_t port,
                                   std::string_view authority, std::string_view client);

}  // namespace drover::local
