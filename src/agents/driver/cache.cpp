#include "agents/driver/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "agents/driver/folders.h"

namespace drover::driver {
namespace {

constexpr std::string_view cache_lock_name = "lock";

// `busy` if another holds it.
Result<Fd> lock_cache(const std::filesystem::path& folder) {
  if (auto made = make_folder(folder); !made) return Failure(made.error());
  const std::filesystem::path path = folder / cache_lock_name;
  Fd lock(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!lock) return system_failure(path.string());
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno != EWOULDBLOCK) {
    return system_failure(fmt::format("lock {}", path.string()));
  }
  struct stat status{};
  // The last holder may have removed the folder meanwhile.
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 || ::fstat(lock.get(), &status) != 0 ||
      status.st_nlink == 0) {
    return fail(Cause::busy, "another pod of this job still uses it");
  }
  return lock;
}

}  // namespace

Task<Result<AnswerCache>> AnswerCache::take(std::filesystem::path folder, Duration limit,
                                            Reporter& reporter) {
  for (const Instant deadline = now() + limit;;) {
    auto lock = lock_cache(folder);
    if (lock) co_return AnswerCache(std::move(folder), std::move(*lock));
    if (lock.error().cause != Cause::busy || now() >= deadline) co_return Failure(lock.error());
    reporter.notice("WaitingForCache", "waiting for an earlier pod to let go of the answers");
    co_await sleep_for(100ms);
  }
}

void AnswerCache::clear() const {
  std::error_code ignored;
  for (const auto& file : files_under(folder_).value_or(FileSet())) {
    if (file.filename() != cache_lock_name) std::filesystem::remove(file, ignored);
  }
}

void AnswerCache::remove() const { remove_folder(folder_); }

}  // namespace drover::driver
