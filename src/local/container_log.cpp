#include "local/container_log.h"

namespace drover::local {
namespace {

// All times have this width, so they compare as text.
constexpr int stamp_digits = 6;
constexpr std::size_t stamp_size = std::string_view("2000-01-01T00:00:00.000000Z").size();

}  // namespace

std::string to_records(std::string_view output, WallTime time) {
  const std::string stamp = format_timestamp(time, stamp_digits);
  std::string records;
  while (!output.empty()) {
    const std::string_view text = output.substr(0, output.find('\n'));
    const bool ends_line = text.size() < output.size();
    records.append(stamp).append(ends_line ? " F " : " P ").append(text).append(1, '\n');
    output.remove_prefix(text.size() + (ends_line ? 1 : 0));
  }
  return records;
}

LogDecoder::LogDecoder(const Options& options)
    : options_(options), since_(format_timestamp(options.since, stamp_digits)) {}

std::string LogDecoder::feed(std::string_view records) {
  unfinished_ += records;
  std::string output;
  std::string_view rest = unfinished_;
  for (auto end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
    decode(rest.substr(0, end), output);
    rest.remove_prefix(end + 1);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  if (output.size() > options_.byte_limit) output.resize(options_.byte_limit);
  options_.byte_limit -= output.size();
  return output;
}

void LogDecoder::decode(std::string_view record, std::string& output) {
  if (record.size() < stamp_size + 3) return;  // Cut short by a full disk.
  const std::string_view stamp = record.substr(0, stamp_size);
  if (!inside_line_) {
    shows_line_ = lines_begun_++ >= options_.skipped_lines && stamp >= since_;
    if (shows_line_ && options_.timestamps) output.append(stamp).append(1, ' ');
  }
  inside_line_ = record[stamp_size + 1] == 'P';
  if (shows_line_) output.append(record.substr(stamp_size + 3)).append(inside_line_ ? "" : "\n");
}

}  // namespace drover::local
