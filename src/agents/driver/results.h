#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <boost/json/object.hpp>

#include "agents/driver/command.h"
#include "agents/driver/secrets.h"
#include "base/error.h"

namespace drover::driver {

// The JSON that lm_eval saves when it ends.
class Results {
 public:
  // Takes Python's NaN and Infinity, which become null.
  static Result<Results> parse(std::string_view text);

  // Hides secrets, and shows the model's arguments as `asked` gave them.
  void clean(const Censor& censor, const HarnessCommand& asked);

  std::string whole() const;
  // Without as many of the bulky parts as it takes, which `omitted` then names. Nothing if even
  // the scores alone are over the limit.
  std::optional<std::string> capped(std::size_t limit) const;
  // Only what a table of scores needs.
  std::string scores() const;

 private:
  boost::json::object fields_;
};

}  // namespace drover::driver
