#pragma once

#include <string>
#include <vector>

#include "uninstall/plan.h"

// Takes Drover's marks off a cluster in which it no longer runs.
namespace drover::uninstall {

struct Options {
  bool dry_run = false;
  bool force = false;  // Even while Drover runs.
  bool release_machines = false;
};

struct Outcome {
  std::string kind;
  std::string ns;
  std::string name;
  std::string action;
  std::string error;

  static void describe(kube::Fields<Outcome>& field) { field(&Outcome::ns).named("namespace"); }
};
BOOST_DESCRIBE_STRUCT(Outcome, (), (kind, ns, name, action, error))

struct Report {
  bool dry_run = false;
  std::vector<std::string> running;
  std::vector<Outcome> changes;
  std::vector<Machine> machines;
  std::vector<std::string> notes;
};

// It looks again after its changes, until nothing is left or it has tried five times. A change that
// still fails has its error in the report.
Task<Result<Report>> uninstall(kube::Client& client, Options options);

std::string as_text(const Report& report);
std::string as_json(const Report& report);

}  // namespace drover::uninstall
