#include "agents/driver/assets.h"

#include "agents/driver/folders.h"
#include "agents/driver/progress.h"
#include "agents/driver/trust.h"
#include "artifacts/download.h"

namespace drover::driver {
namespace {

constexpr std::uint64_t max_asset_bytes = 4ULL << 40U;

Result<artifacts::Download> asset_download(const Environment& environment,
                                           const std::filesystem::path& folder) {
  const std::string bucket = variable(environment, {"AWS_S3_BUCKET"});
  if (bucket.empty()) return fail("AWS_S3_BUCKET is not set");
  std::string path = variable(environment, {"AWS_PATH"});
  path.erase(0, path.find_first_not_of('/'));
  auto source = artifacts::Source::parse(fmt::format("s3://{}/{}", bucket, path));
  if (!source) return Failure(source.error());
  const std::string verify = variable(environment, {"S3_VERIFY_SSL"});
  auto tls = Trust{.verify = verify.empty() || !is_off(verify),
                   .bundle = variable(environment, {"AWS_CA_BUNDLE"})}
                 .context();
  if (!tls) return Failure(tls.error());
  artifacts::Download job{.source = std::move(*source),
                          .folder = folder,
                          .max_bytes = max_asset_bytes,
                          .environment = environment,
                          .tls = std::move(*tls)};
  if (auto endpoint = variable(environment, {"AWS_S3_ENDPOINT"}); !endpoint.empty()) {
    job.environment["AWS_ENDPOINT_URL_S3"] = std::move(endpoint);
  }
  return job;
}

api::EvalBar download_bar(const artifacts::Progress& progress, Duration spent) {
  const double seconds = to_seconds(spent);
  const double left = static_cast<double>(progress.total - progress.done) * seconds /
                      static_cast<double>(std::max<std::uint64_t>(progress.moved, 1));
  return {"Downloading from S3", fmt::format("{}%", progress.done * 100 / progress.total),
          fmt::format("{}/{}", progress.done, progress.total),
          clock_time(static_cast<std::uint64_t>(seconds)),
          clock_time(progress.moved == 0 ? 0 : static_cast<std::uint64_t>(left))};
}

Result<> move_assets(const std::filesystem::path& from, const std::filesystem::path& into) {
  const auto files = files_under(from);
  if (!files) return Failure(files.error());
  for (const std::filesystem::path& file : *files) {
    const std::filesystem::path target = into / file.lexically_relative(from);
    if (auto made = make_folder(target.parent_path()); !made) return made;
    if (::rename(file.c_str(), target.c_str()) != 0) return system_failure(target.string());
  }
  remove_folder(from);
  return {};
}

Task<Result<>> fetch_assets(const Environment& environment, Reporter& reporter) {
  const std::filesystem::path home = variable(environment, {"HF_HOME"});
  if (home.empty()) co_return fail("HF_HOME is not set");
  const std::filesystem::path staging = home / ".s3-download";
  remove_folder(staging);  // An earlier pod may have moved a part of it.
  auto job = make_folder(home).and_then([&] { return asset_download(environment, staging); });
  if (!job) co_return Failure(job.error());
  job->progress = [&reporter, start = now()](const artifacts::Progress& progress) {
    if (progress.total > 0 && progress.done <= progress.total) {
      reporter.progress(download_bar(progress, now() - start));
    }
  };
  const auto done = co_await artifacts::download(std::move(*job));
  if (!done) co_return fail("{}", done.error().message);
  co_return move_assets(staging, home);
}

}  // namespace

Task<Result<>> download_assets(Environment environment, Reporter& reporter) {
  reporter.notice("Preparing", "downloading from S3");
  auto done = co_await fetch_assets(environment, reporter);
  if (!done) co_return wrap(done.error(), "cannot download from S3");
  co_return done;
}

}  // namespace drover::driver
