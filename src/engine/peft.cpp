#include "engine/peft.h"

#include <algorithm>
#include <fstream>

#include <boost/json/parser.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "engine/lora_json.h"

namespace drover::engine {
namespace {

namespace json = boost::json;

// An adapter on all 256 experts in 60 layers has 92,000 tensors, and a header of 14 MiB.
constexpr std::uint64_t longest_tensor_index = 16U << 20U;
constexpr std::size_t most_tensors = 1U << 17U;
constexpr std::size_t most_dimensions = 8;
// Parsed, a value takes up to forty times the bytes of its text. These bound what is parsed at
// once.
constexpr std::size_t longest_tensor_entry = 4U << 10U;
constexpr std::size_t longest_metadata = 512U << 10U;
constexpr std::ptrdiff_t most_config_values = 1U << 18U;
// The format's own limit. A higher number is the beginning of some other kind of file.
constexpr std::uint64_t longest_possible_index = 100'000'000;

Result<json::value> parse_leniently(std::string_view text) {
  const auto begins_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
  if (std::ranges::count_if(text, begins_value) > most_config_values) {
    return fail(Cause::malformed, "{} has more than {} values", peft_config_name,
                most_config_values);
  }
  json::parse_options options;
  options.numbers = json::number_precision::precise;
  options.allow_comments = true;
  options.allow_trailing_commas = true;
  options.allow_infinity_and_nan = true;  // Python writes them.
  boost::system::error_code error;
  json::value config = json::parse(without_bom(text), error, {}, options);
  if (error) return fail(Cause::malformed, "{} is not JSON: {}", peft_config_name, error.message());
  if (!config.is_object()) return fail(Cause::malformed, "{} is not an object", peft_config_name);
  return config;
}

bool has_entries(const json::value& value) {
  return (value.is_object() && !value.get_object().empty()) ||
         (value.is_array() && !value.get_array().empty());
}

// Nothing if the entry is not that of a tensor.
std::optional<Tensor> tensor_in(std::string_view name, const json::value& entry,
                                std::uint64_t data_start) {
  const json::array* range = field_of(entry, "data_offsets").if_array();
  const json::array* shape = field_of(entry, "shape").if_array();
  if (range == nullptr || range->size() != 2 || shape == nullptr) return std::nullopt;
  const auto begin = count_of<std::int64_t>(range->front());
  const auto end = count_of<std::int64_t>(range->back());
  if (begin < 0 || end < begin || shape->size() > most_dimensions) return std::nullopt;
  Tensor tensor{.name = std::string(name),
                .dtype = std::string(text_of(field_of(entry, "dtype"))),
                .offset = data_start + static_cast<std::uint64_t>(begin),
                .bytes = static_cast<std::uint64_t>(end - begin)};
  tensor.shape.reserve(shape->size());
  for (const json::value& size : *shape) tensor.shape.push_back(count_of<std::uint64_t>(size));
  return tensor;
}

// Reads a header an entry at a time. Its errors go after "FILE has".
class IndexReader {
 public:
  explicit IndexReader(std::string_view text) : rest_(text) {}

  Result<std::vector<Tensor>> read(std::uint64_t data_start) {
    if (!skip('{')) return not_json();
    for (bool first = true; !skip('}'); first = false) {
      if (!first && !skip(',')) return not_json();
      if (const auto added = read_entry(data_start); !added) return Failure(added.error());
    }
    if (!trim(rest_).empty()) return not_json();
    return std::move(tensors_);
  }

 private:
  static Failure not_json() { return fail(Cause::malformed, "a header that is not JSON"); }

  bool skip(char mark) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  Result<json::value> read_value(std::size_t longest) {
    boost::system::error_code error;
    parser_.reset();
    const std::size_t used = parser_.write_some(rest_.substr(0, longest), error);
    if (error == json::error::incomplete && rest_.size() > longest) {
      return fail(Cause::malformed, "an entry of more than {} bytes in its header", longest);
    }
    if (error) return not_json();
    rest_.remove_prefix(used);
    return parser_.release();
  }

  Result<> read_entry(std::uint64_t data_start) {
    const auto key = read_value(longest_tensor_entry);
    if (!key) return Failure(key.error());
    if (!key->is_string() || !skip(':')) return not_json();
    const std::string_view name = text_of(*key);
    const bool is_metadata = name == "__metadata__";
    const auto entry = read_value(is_metadata ? longest_metadata : longest_tensor_entry);
    if (!entry) return Failure(entry.error());
    if (is_metadata) return {};
    auto tensor = tensor_in(name, *entry, data_start);
    if (!tensor) return fail(Cause::malformed, "a broken entry for {:?}", truncate(name, 128));
    if (tensors_.size() == most_tensors) {
      return fail(Cause::malformed, "more than {} tensors", most_tensors);
    }
    tensors_.push_back(std::move(*tensor));
    return {};
  }

  std::string_view rest_;
  json::parser parser_;
  std::vector<Tensor> tensors_;
};

}  // namespace

Result<PeftConfig> parse_peft_config(std::string_view text) {
  const auto parsed = parse_leniently(text);
  if (!parsed) return Failure(parsed.error());
  const auto field = [&](std::string_view key) -> const json::value& {
    return field_of(*parsed, key);
  };
  const std::string_view type = text_of(field("peft_type"));
  if (!type.empty() && !equals_ignoring_case(type, "LORA")) {
    return fail(Cause::malformed, "{} has the peft_type {:?}, not LORA", peft_config_name,
                truncate(type, 64));
  }
  PeftConfig config{
      .r = count_of(field("r")),
      .rslora = field("use_rslora") == true,
      .has_patterns = has_entries(field("rank_pattern")) || has_entries(field("alpha_pattern")),
      .dora = field("use_dora") == true,
      .saves_modules = has_entries(field("modules_to_save"))};
  if (config.r == 0) {
    return fail(Cause::malformed, "{} needs a positive whole number as its `r`", peft_config_name);
  }
  if (field("lora_alpha").is_number()) config.alpha = field("lora_alpha").to_number<double>();
  config.rank = config.r;
  if (const json::object* pattern = field("rank_pattern").if_object()) {
    for (const auto& [module, rank] : *pattern) {
      if (count_of(rank) == 0) {
        return fail(Cause::malformed, "{} needs a positive whole number for {:?} in `rank_pattern`",
                    peft_config_name, truncate(module, 128));
      }
      config.rank = std::max(config.rank, count_of(rank));
    }
  }
  return config;
}

std::optional<std::string> mended_peft_config(std::string_view text) {
  const auto parsed = parse_leniently(text);
  if (!parsed || !json_or_null(text).is_null()) return std::nullopt;
  return json::serialize(*parsed);
}

Result<std::vector<Tensor>> read_safetensors_index(const std::filesystem::path& file) {
  const std::string name = file.filename();
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(file, error);
  if (error) return system_failure(name, error.value());
  std::ifstream in(file, std::ios::binary);
  if (!in) return system_failure(name);

  std::uint64_t length = 0;  // Little-endian, as we are.
  in.read(reinterpret_cast<char*>(&length), sizeof length);
  if (!in || length > longest_possible_index) {
    return fail(Cause::malformed, "{} is not a safetensors file", name);
  }
  if (length > longest_tensor_index) {
    return fail(Cause::malformed, "{} has a header of more than {} bytes", name,
                longest_tensor_index);
  }
  const auto cut_short = [&](std::uint64_t wanted) {
    return fail(Cause::malformed, "{} is cut short: it has {} of {} bytes", name, size, wanted);
  };
  const std::uint64_t data_start = sizeof length + length;
  if (data_start > size) return cut_short(data_start);
  std::string text(length, '\0');
  in.read(text.data(), std::ssize(text));
  auto tensors = IndexReader(text).read(data_start);
  if (!tensors) return fail(Cause::malformed, "{} has {}", name, tensors.error().message);

  std::uint64_t end = data_start;
  for (const Tensor& tensor : *tensors) end = std::max(end, tensor.offset + tensor.bytes);
  if (end > size) return cut_short(end);
  if (end < size) return fail(Cause::malformed, "{} has {} bytes too many", name, size - end);
  return tensors;
}

}  // namespace drover::engine
