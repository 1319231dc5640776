#include "cli/flags.h"

#include "base/files.h"
#include "base/quantity.h"
#include "base/text.h"

namespace drover::cli {
namespace {

template <class T, class Parse>
CLI::Option* add_parsed(CLI::App& command, const std::string& name, T& value,
                        const std::string& help, Parse parse) {
  return command.add_option(
      name,
      [name, &value, parse](const CLI::results_t& words) {
        Result<T> parsed = parse(words.back());
        if (!parsed) throw CLI::ValidationError(name, parsed.error().message);
        value = std::move(*parsed);
        return true;
      },
      help);
}

Result<std::size_t> parse_size(std::string_view text) {
  const auto quantity =
      Quantity::parse(text.ends_with('B') ? text.substr(0, text.size() - 1) : text);
  if (!quantity || quantity->units() <= 0) return fail("{:?} is not a size such as 64Mi", text);
  return quantity->units();
}

Result<std::string> read_key(const std::string& path) {
  const auto text = read_file(path, 8192);
  if (!text) return Failure(text.error());
  const std::string_view key = trim(without_bom(*text));
  if (key.empty() || key.contains('\n')) return fail("{} must hold one line", path);
  return std::string(key);
}

}  // namespace

CLI::Option* add_duration(CLI::App& command, const std::string& name, Duration& value,
                          const std::string& help) {
  return add_parsed(command, name, value, help, parse_duration)
      ->type_name("DURATION")
      ->default_str(format_duration(value));
}

CLI::Option* add_size(CLI::App& command, const std::string& name, std::size_t& value,
                      const std::string& help) {
  return add_parsed(command, name, value, help, parse_size)
      ->type_name("SIZE")
      ->default_str(fmt::format("{}Mi", value >> 20U));
}

CLI::Option* add_address(CLI::App& command, const std::string& name, net::HostPort& value,
                         const std::string& help) {
  return add_parsed(command, name, value, help,
                    [](std::string_view text) { return net::HostPort::parse(text); })
      ->type_name("HOST:PORT")
      ->default_str(value.text());
}

CLI::Option* add_repeated(CLI::App& command, const std::string& name,
                          std::vector<std::string>& values, const std::string& help) {
  return command.add_option(name, values, help)->allow_extra_args(false)->default_str("");
}

void add_engine_key_file(CLI::App& command, std::string& key) {
  add_parsed(command, "--engine-key-file", key, "Holds the key that engines ask for", read_key)
      ->type_name("FILE");
}

}  // namespace drover::cli
