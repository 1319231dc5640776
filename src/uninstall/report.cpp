#include <boost/json/serialize.hpp>
#include <fmt/ranges.h>

#include "base/plain_text.h"
#include "uninstall/uninstall.h"

namespace drover::uninstall {
namespace {

std::string line_for(const Outcome& change) {
  return fmt::format("  {} {}: {}{}\n", change.kind, kube::Key{change.ns, change.name}.text(),
                     change.action, change.error.empty() ? "" : "\n    FAILED: " + change.error);
}

std::string line_for(const Machine& machine, bool dry_run) {
  std::vector<std::string> facts{"pool " + machine.pool,
                                 machine.node.empty() ? "no node yet" : "node " + machine.node};
  if (!machine.instance_type.empty()) facts.push_back(machine.instance_type);
  if (machine.price_per_hour) facts.push_back(fmt::format("{:g} an hour", *machine.price_per_hour));
  facts.push_back(count_of(machine.pods, "pod"));
  const char* going = dry_run ? "to be released" : "being released";
  return fmt::format("  {} ({}): {}\n", machine.claim, fmt::join(facts, ", "),
                     machine.released ? going : "kept");
}

template <class T>
boost::json::array json_list(const std::vector<T>& items) {
  boost::json::array list;
  for (const T& each : items) list.push_back(kube::encode(each));
  return list;
}

}  // namespace

std::string as_text(const Report& report) {
  std::string text;
  if (!report.running.empty())
    text += fmt::format("Warning: Drover still runs: {}\n\n", fmt::join(report.running, ", "));
  if (report.changes.empty()) {
    text += "There is nothing to change.\n";
  } else {
    text += report.dry_run ? "Without --dry-run, this would happen:\n" : "Changes:\n";
  }
  for (const Outcome& change : report.changes) text += line_for(change);
  if (!report.machines.empty()) text += "\nMachines that Drover bought:\n";
  for (const Machine& machine : report.machines) text += line_for(machine, report.dry_run);
  for (const std::string& note : report.notes) text += fmt::format("\n{}.\n", note);
  return text;
}

std::string as_json(const Report& report) {
  const boost::json::object whole{{"dryRun", report.dry_run},
                                  {"running", json_list(report.running)},
                                  {"changes", json_list(report.changes)},
                                  {"machines", json_list(report.machines)},
                                  {"notes", json_list(report.notes)}};
  return boost::json::serialize(whole) + '\n';
}

}  // namespace drover::uninstall
