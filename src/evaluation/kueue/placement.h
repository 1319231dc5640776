#pragma once

#include "evaluation/kueue/view.h"

namespace drover::evaluation::kueue {

// The pod, sent to where its Workload was admitted. An error of the cause `not_found` may pass; any
// other is a contradiction, which will not.
Result<boost::json::object> place(boost::json::object pod, const Workload& workload,
                                  const Catalog& catalog);

}  // namespace drover::evaluation::kueue
