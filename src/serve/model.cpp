#include "serve/model.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <ranges>

#include "artifacts/web.h"
#include "base/text.h"
#include "engine/gguf_files.h"

namespace drover::serve {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_local_files = 10'000;
constexpr std::string_view model_forms =
    "ORG/REPO, a file or folder, or a URI of s3://, gcs://, oss://, host://, ollama:// or "
    "modelscope://";

// A path's last part, without ".gguf" or a part's number, in characters that any client can send.
std::string name_of_path(std::string_view path) {
  const auto parts = split(path, '/');
  std::string_view stem = parts.empty() ? "" : parts.back();
  if (stem.ends_with(".gguf")) stem = stem.substr(0, stem.rfind('.'));
  stem = stem.substr(0, stem.rfind("-00001-of-"));
  std::string name;
  for (const char c : stem) {
    if (is_alphanumeric(c) || c == '.' || c == '_') {
      name += c;
    } else if (!name.empty() && !name.ends_with('-')) {
      name += '-';
    }
  }
  if (name.ends_with('-')) name.pop_back();
  return name.empty() ? "model" : name;
}

Model at_uri(std::string_view scheme, std::string_view rest) {
  return {.name = name_of_path(rest),
          .source = {.uri = fmt::format("{}://{}", scheme, rest)},
          .format = rest.ends_with(".gguf") ? Format::gguf : Format::transformers};
}

Model on_this_machine(const fs::path& given) {
  std::error_code error;
  fs::path path = fs::absolute(given, error);
  if (!path.has_filename()) path = path.parent_path();
  // A file keeps its own name, since a hub's cache links it to one that says nothing.
  const bool is_folder = fs::is_directory(path, error);
  path = is_folder ? fs::weakly_canonical(path, error)
                   : fs::weakly_canonical(path.parent_path(), error) / path.filename();
  Model model = at_uri("host", (error ? given : path).native());
  model.local_path = error ? given : path;
  return model;
}

// ORG/REPO[@REVISION][/FILE][:QUANTISATION]
Result<Model> on_hub(std::string_view text, const char* hub = "Huggingface") {
  const auto [place, quantisation] = cut(text, ":").value_or(std::pair(text, ""));
  const auto source = artifacts::Source::parse(fmt::format("hf://{}", place));
  if (!source) return Failure(source.error());
  if (!source->path.empty() && (!source->path.ends_with(".gguf") || !quantisation.empty())) {
    return fail("only a GGUF file, or a colon and a quantisation, may follow {}",
                source->container);
  }
  api::ModelHub repository{.name = hub, .model_id = source->container, .filename = source->path};
  if (!source->revision.empty()) repository.revision = source->revision;
  return Model{.name = source->container,
               .source = {.model_hub = std::move(repository)},
               .quantisation = std::string(quantisation)};
}

// As a browser shows it: huggingface.co/ORG/REPO/blob/REVISION/FILE
Result<Model> at_hub_page(std::string_view address) {
  const auto parts = split(address.substr(0, address.find('?')), '/');
  if (parts.size() < 3 || (parts[0] != "huggingface.co" && parts[0] != "hf.co")) {
    return fail("of web addresses, only a Hugging Face model's can be served: download the file");
  }
  std::string text = fmt::format("{}/{}", parts[1], parts[2]);
  if (parts.size() > 4) text += fmt::format("@{}", parts[4]);
  for (const std::string_view part : parts | std::views::drop(5)) text += fmt::format("/{}", part);
  return on_hub(text);
}

// Its files are not listed, so the name must tell the format.
Result<Model> on_modelscope(std::string_view rest) {
  auto model = on_hub(rest, "ModelScope");
  if (!model || !model->source.model_hub) return model;
  if (!model->quantisation.empty()) return fail("on ModelScope, name the file: ORG/REPO/FILE.gguf");
  api::ModelHub& hub = *model->source.model_hub;
  if (!hub.filename.empty()) {
    hub.allow_patterns = {engine::pattern_of_parts(std::exchange(hub.filename, ""))};
    model->format = Format::gguf;
  }
  return model;
}

Result<Model> parse_uri(std::string_view spelled, std::string_view rest) {
  const auto scheme = spelled | std::views::transform(to_lower) | std::ranges::to<std::string>();
  if (rest.empty()) return fail("nothing follows {}://", scheme);
  if (scheme == "hf" || scheme == "huggingface") return on_hub(rest);
  if (scheme == "modelscope") return on_modelscope(rest);
  if (scheme == "https") return at_hub_page(rest);
  if (scheme == "file")
    return on_this_machine(net::percent_decode(rest).value_or(std::string(rest)));
  if (scheme == "ollama") {
    return Model{
        .name = std::string(rest), .source = at_uri(scheme, rest).source, .format = Format::ollama};
  }
  if (scheme == "host") {
    if (!rest.starts_with('/')) return fail("a node's path is absolute: host:///PATH");
    return at_uri(scheme, rest);
  }
  if (scheme != "s3" && scheme != "gcs" && scheme != "gs" && scheme != "oss") {
    return fail("the scheme {:?} is unknown: give {}", truncate(scheme, 32), model_forms);
  }
  const auto checked = artifacts::Source::parse(fmt::format("s3://{}", rest));
  if (!checked) return Failure(checked.error());
  if (checked->path.empty()) return fail("a path must follow the bucket");
  return at_uri(scheme == "gs" ? "gcs" : scheme, rest);
}

std::vector<std::string> weights_ending(std::span<const std::string> names, std::string_view end) {
  std::vector<std::string> found;
  for (const std::string& name : names) {
    if (name.ends_with(end) && !name.contains('/') && !name.starts_with("consolidated") &&
        name != "training_args.bin") {
      found.push_back(name);
    }
  }
  return found;
}

// The same weights again, in other formats, often double a repository's size.
std::vector<std::string> spare_formats(std::span<const std::string> names, std::string_view kept) {
  std::vector<std::string> patterns;
  for (const std::string_view end : {".bin", ".gguf", ".h5", ".msgpack", ".onnx", ".onnx_data",
                                     ".pt", ".pth", "consolidated.safetensors"}) {
    const auto has_it = [&](const std::string& name) { return name.ends_with(end); };
    if (!kept.ends_with(end) && std::ranges::any_of(names, has_it)) {
      patterns.push_back(fmt::format("*{}", end));
    }
  }
  for (const std::string_view start : {"consolidated-", "original/"}) {
    const auto has_it = [&](const std::string& name) {
      return name.starts_with(start) && name.ends_with(".safetensors");
    };
    if (std::ranges::any_of(names, has_it))
      patterns.push_back(fmt::format("{}*.safetensors", start));
  }
  return patterns;
}

Result<std::vector<std::string>> pick_files(Model& model, std::span<const std::string> names) {
  auto& hub = model.source.model_hub;
  const std::string wanted = hub && !hub->filename.empty() ? hub->filename : model.quantisation;
  auto weights = weights_ending(names, ".safetensors");
  if (weights.empty()) weights = weights_ending(names, ".bin");
  if (wanted.empty() && !weights.empty() && std::ranges::contains(names, "config.json")) {
    model.format = Format::transformers;
    if (hub) hub->ignore_patterns = spare_formats(names, weights.front());
    return weights;
  }
  if (wanted.empty() && std::ranges::contains(names, "adapter_config.json")) {
    return fail("it is a LoRA adapter: serve its base model with --lora, and apply a ModelAdapter");
  }
  auto parts = engine::choose_gguf(names, wanted);
  if (!parts && parts.error().cause == Cause::not_found && wanted.empty()) {
    return fail("it has neither a GGUF file, nor a config.json beside weights");
  }
  if (!parts) return parts;
  model.format = Format::gguf;
  if (hub) hub->filename = parts->size() == 1 ? parts->front() : "";
  if (hub && parts->size() > 1) hub->allow_patterns = *parts;
  return parts;
}

// A folder's files, and those one folder down. Of a file, its neighbours that are its other parts.
Result<std::vector<ModelFile>> list_local(const fs::path& folder, std::string_view prefix) {
  std::vector<ModelFile> files;
  std::error_code error;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().lexically_relative(folder);
    if (entry.depth() > 0 || !prefix.empty() || name.starts_with('.')) {
      entry.disable_recursion_pending();
    }
    std::error_code no_file;
    const std::uint64_t size = entry->file_size(no_file);
    if (!no_file && name.starts_with(prefix)) files.push_back({name, size});
    if (files.size() > most_local_files) return fail("it has over {} files", most_local_files);
  }
  if (error) return system_failure("cannot list it", error.value());
  return files;
}

bool starts_as_gguf(const fs::path& path) {
  std::array<char, 4> magic{};
  std::ifstream(path, std::ios::binary).read(magic.data(), magic.size());
  return std::string_view(magic) == "GGUF";
}

Result<Model> weigh_file(Model model, const fs::path& path) {
  std::error_code error;
  model.bytes = fs::file_size(path, error);
  if (error || !starts_as_gguf(path)) {
    return fail("it is not a GGUF file; for other formats, name the model's folder");
  }
  model.format = Format::gguf;
  const std::string file = path.filename();
  if (const auto numbered = cut(file, "-00001-of-")) {
    const auto parts = list_local(path.parent_path(), fmt::format("{}-0", numbered->first));
    if (!parts) return Failure(parts.error());
    model.bytes = 0;
    for (const ModelFile& part : *parts) model.bytes += part.size;
  }
  return model;
}

std::unexpected<HubFailure> hub_failure(const artifacts::Problem& problem) {
  return std::unexpected(
      HubFailure{problem.message, problem.kind == artifacts::Problem::Kind::denied});
}

}  // namespace

Result<Model> parse_model(std::string_view text) {
  std::error_code ignored;
  if (text.starts_with('/') || text.starts_with('.') || fs::exists(text, ignored)) {
    return on_this_machine(text);
  }
  if (const auto uri = cut(text, "://")) return parse_uri(uri->first, uri->second);
  if (text.starts_with("hf.co/") || text.starts_with("huggingface.co/")) return at_hub_page(text);
  const auto slashes = std::ranges::count(text, '/');
  if (slashes < 2 && text.ends_with(".gguf")) return on_this_machine(text);
  if (slashes == 0) return fail("there is no file {:?}: give {}", text, model_forms);
  return on_hub(text);
}

Result<Model> choose_weights(Model model, std::span<const ModelFile> files) {
  const auto names =
      files | std::views::transform(&ModelFile::name) | std::ranges::to<std::vector>();
  const auto weights = pick_files(model, names);
  if (!weights) return Failure(weights.error());
  model.sample = std::ranges::min(*weights);
  for (const ModelFile& file : files) {
    if (std::ranges::contains(*weights, file.name)) model.bytes += file.size;
  }
  return model;
}

Result<Model> inspect_local(Model model) {
  const fs::path path = model.local_path;
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  if (error) return system_failure(path.native(), error.value());
  auto found = !is_folder ? weigh_file(model, path)
                          : list_local(path, "").and_then([&](const std::vector<ModelFile>& files) {
                              return choose_weights(model, files);
                            });
  if (!found) return wrap(found.error(), path.native());
  const auto changed = fs::last_write_time(is_folder ? path / found->sample : path, error);
  found->stamp = fmt::format("{} {}", found->bytes, changed.time_since_epoch().count());
  return found;
}

Task<std::expected<Model, HubFailure>> inspect_hub(Model model, std::string token,
                                                   Environment environment) {
  const api::ModelHub hub = model.source.model_hub.value_or(api::ModelHub());
  artifacts::Download job{.source = {.scheme = artifacts::Source::Scheme::hub,
                                     .container = hub.model_id,
                                     .revision = hub.revision},
                          .environment = std::move(environment),
                          .patience = {.attempts = 3}};
  job.environment["HF_TOKEN"] = job.environment["HUGGING_FACE_HUB_TOKEN"] = token;
  const auto store = artifacts::hub_store(job);
  if (!store) co_return hub_failure(store.error());
  artifacts::Web web(**store, job);
  const auto listing = co_await (*store)->list(web);
  if (!listing) co_return hub_failure(listing.error());

  std::vector<ModelFile> files;
  for (const auto& file : listing->files) files.push_back({file.name, file.size.value_or(0)});
  auto chosen = choose_weights(std::move(model), files);
  if (!chosen) co_return std::unexpected(HubFailure{chosen.error().message});

  // Anyone may list a gated repository. Any other trouble here is left to the loader's retries.
  const auto sample =
      std::ranges::find(listing->files, chosen->sample, &artifacts::RemoteFile::name);
  const net::Headers one_byte{{"Range", "bytes=0-0"}};
  auto opened = co_await web.open(sample->url, one_byte);
  if (opened && (opened->reply.head().status == 401 || opened->reply.head().status == 403)) {
    co_return hub_failure(co_await web.refusal(opened->reply));
  }
  co_return std::move(*chosen);
}

}  // namespace drover::serve
