#include "base/files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/fd.h"

namespace drover {

Result<std::string> read_file(const std::filesystem::path& path, std::size_t limit) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return system_failure(path.native());
  std::string content;
  std::array<char, 16384> block{};
  while (true) {
    const ssize_t count = ::read(file.get(), block.data(), block.size());
    if (count == 0) return content;
    if (count < 0 && errno != EINTR) return system_failure(path.native());
    if (count > 0) content.append(block.data(), count);
    if (content.size() > limit) {
      return fail(Cause::too_large, "{}: larger than {} bytes", path.native(), limit);
    }
  }
}

Result<> write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return system_failure("write");
    if (count > 0) bytes.remove_prefix(count);
  }
  return {};
}

Result<> write_file(const std::filesystem::path& path, std::string_view content, mode_t mode) {
  std::string draft = path.parent_path() / ".draft-XXXXXX";
  const Fd file(::mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return system_failure(path.native());
  Result<> written = write_all(file.get(), content);
  if (written && (::fchmod(file.get(), mode) != 0 || ::rename(draft.c_str(), path.c_str()) != 0)) {
    written = system_failure("replace");
  }
  if (written) return {};
  ::unlink(draft.c_str());
  return wrap(written.error(), path.native());
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

void raise_open_file_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace drover
