#include "cli/view_flags.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <boost/json/serialize.hpp>

#include "base/files.h"
#include "base/plain_text.h"
#include "cli/commands.h"
#include "kube/selector.h"
#include "kube/transport.h"

namespace drover::cli {

void ViewFlags::add_to(CLI::App& command) {
  const auto is_namespace = [](const std::string& name) {
    return kube::is_label_value(name) && !name.empty() ? "" : "must be a namespace's name";
  };
  CLI::Option* one =
      command.add_option("-n,--namespace", ns, "By default the kubeconfig's")->check(is_namespace);
  command.add_flag("-A,--all-namespaces", everywhere, "Look in every namespace")->excludes(one);
  command
      .add_option("--drover-namespace", home,
                  "Where Drover's Leases are, for one who may not list them everywhere")
      ->check(is_namespace);
  cluster.add_to(command);
  add_output(command, output);
}

Result<ViewFlags::View> ViewFlags::open() const {
  auto found = cluster.find();
  if (!found) return Failure(found.error());
  overview::Reach reach{.ns = everywhere ? "" : ns.empty() ? found->config.ns : ns, .home = home};
  auto transport = kube::make_transport(found->config);
  if (!transport) return Failure(transport.error());
  auto client = kube::Client::create(std::move(found->config));
  if (!client) return Failure(client.error());
  return View{std::move(*client), std::move(*transport), std::move(reach)};
}

bool output_is_screen() {
  return ::isatty(STDOUT_FILENO) == 1 && environment_variable("TERM") != "dumb";
}

overview::Screen screen_of_output() {
  overview::Screen screen{.has_colours = output_is_screen() && !environment_variable("NO_COLOR")};
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && size.ws_row > 0) {
    screen.width = size.ws_col;
    screen.height = size.ws_row;
  }
  return screen;
}

std::string json_line(const boost::json::value& value) {
  return printable_json(boost::json::serialize(value)) + '\n';
}

Failure printable_failure(const Error& error) {
  return Failure(Error{printable(error.message), error.cause});
}

}  // namespace drover::cli
