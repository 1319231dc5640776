#include "tests/cluster/cluster.h"

#include <unistd.h>

#include <csignal>

#include "base/process.h"
#include "base/yaml.h"

namespace drover::cluster {
namespace {

constexpr kube::Resource namespaces{"", "v1", "Namespace", "namespaces", false};

class ControlPlane : public testing::Environment {
 public:
  const std::filesystem::path& folder() {
    if (folder_.empty()) start();
    if (!ready_) throw std::runtime_error("the cluster did not start");
    return folder_;
  }

  void TearDown() override {
    if (supervisor_) block_on(supervisor_->stop(30s));
    if (!folder_.empty()) std::filesystem::remove_all(folder_);
  }

 private:
  // In the foreground, so that the kernel stops it if this program dies.
  void start() {
    std::string name = std::filesystem::temp_directory_path() / "drover-cluster-XXXXXX";
    ensure(::mkdtemp(name.data()) != nullptr, "a temporary folder can be made");
    folder_ = name;
    Pipe pipe = must(make_pipe());
    supervisor_ = must(Process::start({
        .argv = {DROVER_PROGRAM, "up", "--foreground", "--components=none", "--dir",
                 folder_ / "cluster"},
        .output = pipe.write_end.get(),
        .errors = STDERR_FILENO,
        .signal_when_orphaned = SIGTERM,
    }));
    pipe.write_end = Fd();
    output_.emplace(std::move(pipe.read_end));
    // It prints once it is ready.
    ready_ = eventually([&] { return output_->readable || output_->hung_up; }, 3min) &&
             !output_->hung_up;
  }

  Loop loop_;
  std::filesystem::path folder_;
  std::optional<Pollable> output_;
  std::optional<Process> supervisor_;
  bool ready_ = false;
};

auto* const control_plane =
    static_cast<ControlPlane*>(testing::AddGlobalTestEnvironment(new ControlPlane()));

std::string new_namespace(kube::Client& admin) {
  const json::value made =
      must(block_on(admin.create(namespaces, parsed("metadata: {generateName: test-}"))));
  return std::string(kube::string_at(made, "/metadata/name"));
}

}  // namespace

json::value parsed(std::string_view yaml_text) { return must(yaml::parse(yaml_text)); }

ClusterTest::ClusterTest()
    : admin(must(
          kube::Client::create(admin_config(), {.field_manager = "admin", .strict_fields = true}))),
      ns(new_namespace(*admin)),
      proxy(admin_config()),
      client(must(kube::Client::create(proxy.config(), {.strict_fields = true, .page_size = 2}))) {}

const std::filesystem::path& ClusterTest::folder() { return control_plane->folder(); }

kube::Config ClusterTest::admin_config() {
  return must(kube::load_config({.kubeconfig = folder() / "cluster" / "kubeconfig"}));
}

std::string ClusterTest::kubectl(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(),
                   {"kubectl", "--kubeconfig", folder() / "cluster" / "kubeconfig", "--cache-dir",
                    folder() / "kubectl", "--namespace", ns});
  const Captured run = must(block_on(capture({.argv = arguments, .errors = STDERR_FILENO}, 1min)));
  if (run.status.code != 0) throw std::runtime_error("kubectl failed");
  return run.output;
}

kube::ApiResult<json::value> ClusterTest::create(const kube::Resource& resource,
                                                 json::value object) {
  object.set_at_pointer("/metadata/namespace", ns);
  return block_on(admin->create(resource, std::move(object)));
}

api::ConfigMap ClusterTest::put_config(const std::string& name, const std::string& value,
                                       kube::Labels labels) {
  return must(block_on(admin->apply(
      api::ConfigMap{{.name = name, .ns = ns, .labels = std::move(labels)}, {{"v", value}}})));
}

bool ClusterTest::exists(const kube::Ref& target) {
  auto found = block_on(admin->get(target.resource, target.key));
  if (!found && found.error().not_found()) return false;
  return must(std::move(found)).is_object();
}

}  // namespace drover::cluster
