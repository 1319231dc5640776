#include "cli/model_flags.h"

#include "cli/flags.h"

namespace drover::cli {

void ModelFlags::add_to(CLI::App& command) {
  const std::array added{
      command.add_option("--image", options.site.image,
                         "An image with Drover's package on its PATH, for loaders and sidecars"),
      add_duration(command, "--flavor-deadline", options.flavor_deadline,
                   "How long a replica may stay unschedulable before it tries the next flavor"),
      add_duration(command, "--model-idle-timeout", options.scaling.idle_timeout,
                   "How long a model that scales to zero keeps a replica that it does not need"),
      add_duration(command, "--model-turn", options.scaling.turn,
                   "How long a busy model that scales to zero keeps GPUs that another waits for"),
      command.add_option("--model-cache-dir", options.site.cache_dir,
                         "Where each node keeps downloaded models; empty for nowhere"),
      command
          .add_option("--model-cache-user", options.site.cache_user,
                      "The user as which loaders write there, unless their pod chooses one")
          ->type_name("UID"),
      add_size(command, "--model-cache-size", cache_size,
               "The most that a node keeps there for each namespace")};
  for (CLI::Option* option : added) option->group("MODELS");
}

Result<models::Controller::Options> ModelFlags::resolve(bool managed) const {
  models::Controller::Options chosen = options;
  if (chosen.site.image.empty()) return fail("--image: it cannot be empty");
  if (chosen.flavor_deadline < 1s) return fail("--flavor-deadline: it must be at least 1s");
  if (chosen.scaling.idle_timeout < 1s) return fail("--model-idle-timeout: it must be at least 1s");
  if (chosen.scaling.turn < 1s) return fail("--model-turn: it must be at least 1s");
  if (!chosen.site.cache_dir.empty() && !chosen.site.cache_dir.starts_with('/'))
    return fail("--model-cache-dir: {:?} is not an absolute path", chosen.site.cache_dir);
  if (const auto user = chosen.site.cache_user;
      user && *user != std::clamp<std::int64_t>(*user, 0, INT32_MAX))
    return fail("--model-cache-user: it must be a user's number");
  chosen.site.cache_size = Quantity(static_cast<std::int64_t>(cache_size));
  chosen.site.managed = managed;
  return chosen;
}

}  // namespace drover::cli
