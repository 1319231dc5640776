#include "local/layout.h"

#include <fmt/ranges.h>

#include "base/files.h"
#include "base/text.h"

namespace drover::local {
namespace {

constexpr std::uint16_t usual_gateway_port = 8080;

// Parts run in other folders, so relative entries are pinned down.
std::string absolute_search_path() {
  const std::string given = environment_variable("PATH").value_or("/usr/local/bin:/usr/bin:/bin");
  std::vector<std::string> folders;
  for (const std::string_view folder : split(given, ':')) {
    std::error_code ignored;
    folders.push_back(std::filesystem::absolute(folder, ignored));
  }
  return fmt::to_string(fmt::join(folders, ":"));
}

// They get nothing of our environment: etcd reads ETCD_* as flags, and a proxy would get in the
// way.
Command control_plane_command(const Layout& layout, std::vector<std::string> argv) {
  return {.argv = std::move(argv),
          .environment = {{"PATH", absolute_search_path()}},
          .directory = layout.folder.root()};
}

std::string file_flag(const Layout& layout, std::string_view flag, std::string_view credential) {
  return fmt::format("--{}={}", flag, layout.folder.credential(credential).native());
}

Result<net::HostPort> reserve_gateway(const ClusterOptions& options, std::uint16_t previous,
                                      Reservations& reservations) {
  net::HostPort address = options.listen.value_or(net::HostPort{std::string(loopback), 0});
  const std::uint16_t first = previous != 0 ? previous : usual_gateway_port;
  const auto port = !options.listen
                        ? reservations.port(address.host, {first, usual_gateway_port, 0})
                    : address.port == 0 ? reservations.port(address.host, {previous, 0})
                                        : reservations.port(address.host, {address.port});
  if (!port) return Failure(port.error());
  address.port = *port;
  return address;
}

}  // namespace

Result<> check_programs() {
  const std::string search_path = absolute_search_path();
  std::vector<std::string> missing{"etcd", "kube-apiserver", "kube-scheduler",
                                   "kube-controller-manager"};
  std::erase_if(missing,
                [&](const auto& name) { return find_program(name, search_path).has_value(); });
  if (missing.empty()) return {};
  return fail(Cause::not_found,
              "the cluster needs programs that are not on PATH: {}. They are in conda-forge's "
              "packages etcd and kubernetes-server",
              fmt::join(missing, ", "));
}

Result<Layout> lay_out(const Folder& folder, const ClusterOptions& options,
                       Reservations& reservations) {
  Layout layout{.folder = folder, .options = options};
  Preferences kept = folder.preferences();
  if (options.runs_gateway()) {
    const auto gateway = reserve_gateway(options, kept.gateway_port, reservations);
    if (!gateway) return Failure(gateway.error());
    layout.gateway = *gateway;
    kept.gateway_port = gateway->port;
  }

  // Those with a previous port come first, so that none of our own free ports can land on it.
  std::vector<std::uint16_t*> ports{&kept.api_port, &layout.etcd_port, &layout.node_port};
  if (options.runs_console()) ports.insert(ports.begin() + 1, &kept.console_port);
  if (options.runs_drover()) ports.insert(ports.begin() + 1, &kept.metrics_port);
  for (std::uint16_t* port : ports) {
    const auto taken = reservations.port(std::string(loopback), {*port, 0});
    if (!taken) return Failure(taken.error());
    *port = *taken;
  }
  const auto network = reservations.pod_network(kept.pod_network);
  if (!network) return Failure(network.error());

  layout.api_port = kept.api_port;
  layout.metrics_port = options.runs_drover() ? kept.metrics_port : 0;
  layout.console_port = options.runs_console() ? kept.console_port : 0;
  layout.pod_network = kept.pod_network = *network;
  return folder.save(kept).transform([&] { return layout; });
}

Command etcd_command(const Layout& layout) {
  const std::string url = fmt::format("https://{}:{}", loopback, layout.etcd_port);
  Command command = control_plane_command(
      layout, {"etcd", "--name=drover", "--data-dir=" + (layout.folder.etcd() / "data").native(),
               "--listen-client-urls=" + url, "--advertise-client-urls=" + url,
               "--client-cert-auth", file_flag(layout, "trusted-ca-file", "etcd-ca.crt"),
               file_flag(layout, "cert-file", "etcd.crt"),
               file_flag(layout, "key-file", "etcd.key"), "--enable-grpc-gateway=false",
               // It has no peers, but must listen for them: on a socket file in its private folder.
               "--listen-peer-urls=unix://peer:0", "--initial-advertise-peer-urls=unix://peer:0",
               "--initial-cluster=drover=unix://peer:0",
               // It starts by electing itself, which takes up to twice the timeout.
               "--heartbeat-interval=20", "--election-timeout=100",
               // Without these notices, a watch that names no resourceVersion fails on etcd 3.4.
               "--experimental-watch-progress-notify-interval=500ms", "--snapshot-count=10000",
               "--max-snapshots=2", "--max-wals=2", "--logger=zap", "--log-level=warn"});
  command.directory = layout.folder.etcd();
  return command;
}

Command api_server_command(const Layout& layout) {
  return control_plane_command(
      layout, {"kube-apiserver",
               fmt::format("--bind-address={}", loopback),
               fmt::format("--advertise-address={}", loopback),
               fmt::format("--secure-port={}", layout.api_port),
               file_flag(layout, "tls-cert-file", "kube-apiserver.crt"),
               file_flag(layout, "tls-private-key-file", "kube-apiserver.key"),
               file_flag(layout, "client-ca-file", "api-ca.crt"),
               "--authorization-mode=RBAC",
               "--anonymous-auth=false",
               fmt::format("--etcd-servers=https://{}:{}", loopback, layout.etcd_port),
               file_flag(layout, "etcd-cafile", "etcd-ca.crt"),
               file_flag(layout, "etcd-certfile", "etcd-client.crt"),
               file_flag(layout, "etcd-keyfile", "etcd-client.key"),
               file_flag(layout, "kubelet-certificate-authority", "node-ca.crt"),
               file_flag(layout, "kubelet-client-certificate", "node-client.crt"),
               file_flag(layout, "kubelet-client-key", "node-client.key"),
               "--kubelet-preferred-address-types=InternalIP",
               "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
               file_flag(layout, "service-account-key-file", "tokens.key"),
               file_flag(layout, "service-account-signing-key-file", "tokens.key"),
               "--service-cluster-ip-range=10.96.0.0/16",
               "--endpoint-reconciler-type=none",  // An endpoint may not be a loopback address.
               "--feature-gates=MutatingAdmissionPolicy=true",  // Beta, and off by default.
               "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
               "--allow-privileged",
               "--profiling=false"});
}

Command scheduler_command(const Layout& layout) {
  return control_plane_command(
      layout,
      {"kube-scheduler", file_flag(layout, "kubeconfig", "kube-scheduler.kubeconfig"),
       "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000"});
}

Command controller_manager_command(const Layout& layout) {
  return control_plane_command(
      layout,
      {"kube-controller-manager",
       file_flag(layout, "kubeconfig", "kube-controller-manager.kubeconfig"),
       file_flag(layout, "root-ca-file", "api-ca.crt"),
       file_flag(layout, "service-account-private-key-file", "tokens.key"), "--secure-port=0",
       "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000",
       // Nothing here is attached, and it would keep creating a folder for plug-ins.
       "--controllers=*,-persistentvolume-attach-detach-controller"});
}

Command node_agent_command(const Layout& layout) {
  Command command{.argv = {layout.options.program, "node-agent", "--dir", layout.folder.root(),
                           "--port", std::to_string(layout.node_port)},
                  .directory = layout.folder.root()};
  if (!layout.options.catalog.empty())
    command.argv.insert(command.argv.end(), {"--catalog", layout.options.catalog});
  command.environment["PATH"] =
      fmt::format("{}:{}", layout.options.program.parent_path().native(), absolute_search_path());
  return command;
}

Command drover_command(const Layout& layout) {
  Command command{.argv = {layout.options.program, "run", "--kubeconfig",
                           layout.folder.credential("drover.kubeconfig"), "--metrics-listen",
                           fmt::format("{}:{}", loopback, layout.metrics_port), "--bare-names", "*",
                           "--namespace", "drover-system", "--api-keys-secret", "drover-api-keys",
                           "--api-keys-optional", "--model-cache-dir", layout.folder.models()},
                  .directory = layout.folder.root()};
  if (layout.console_port != 0) {
    command.argv.insert(command.argv.end(),
                        {"--admin-listen", fmt::format("{}:{}", loopback, layout.console_port)});
  }
  if (layout.gateway.port != 0) {
    command.argv.insert(command.argv.end(), {"--listen", layout.gateway.text()});
  }
  if (!layout.options.catalog.empty())
    command.argv.insert(command.argv.end(), {"--catalog", layout.options.catalog});
  if (layout.options.allow_online) command.argv.emplace_back("--evaluation-allow-online");
  if (layout.options.allow_code) command.argv.emplace_back("--evaluation-allow-code");
  if (!layout.options.components.empty()) {
    command.argv.insert(
        command.argv.end(),
        {"--components", fmt::to_string(fmt::join(layout.options.components, ","))});
  }
  return command;
}

}  // namespace drover::local
