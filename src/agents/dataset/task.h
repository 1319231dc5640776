#pragma once

#include <string>
#include <string_view>

#include <boost/json/object.hpp>

#include "agents/dataset/dataset.h"

namespace drover::dataset {

// A task of lm_eval. It has only built-in filters and metrics, so it needs no leave to run code.
struct TaskFiles {
  boost::json::object task;
  std::string documents;  // Must be written to the path that was given.
};

TaskFiles task_files(const Dataset& dataset, std::string_view documents_path);

}  // namespace drover::dataset
