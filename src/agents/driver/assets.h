#pragma once

#include "agents/driver/reporter.h"
#include "base/process.h"

namespace drover::driver {

// Copies the objects under AWS_PATH in AWS_S3_BUCKET into HF_HOME, beside what is there.
Task<Result<>> download_assets(Environment environment, Reporter& reporter);

}  // namespace drover::driver
