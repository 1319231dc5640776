#pragma once

#include <memory>
#include <string>

#include "cli/cluster_flags.h"
#include "overview/read.h"
#include "overview/screen.h"

namespace drover::cli {

// What the commands that only look at a cluster have alike.
struct ViewFlags {
  struct View {
    std::unique_ptr<kube::Client> client;
    std::unique_ptr<kube::Transport> transport;  // For logs.
    overview::Reach reach;
  };

  void add_to(CLI::App& command);

  // Needs a loop.
  Result<View> open() const;

  ClusterFlags cluster;
  std::string ns;
  bool everywhere = false;
  std::string home;
  std::string output = "text";
};

// Whether standard output is a terminal that can be redrawn.
bool output_is_screen();
overview::Screen screen_of_output();

// A line of JSON.
std::string json_line(const boost::json::value& value);

// Its message may quote the cluster.
Failure printable_failure(const Error& error);

}  // namespace drover::cli
