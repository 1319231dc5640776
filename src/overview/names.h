#pragma once

#include <functional>
#include <string>
#include <vector>

#include "overview/trace.h"

// The names that `drover explain` takes.
namespace drover::overview {

struct Subject {
  std::string text() const { return kind + "/" + name; }

  std::string kind;  // "playground", "model" for a served name, and so on.
  std::string ns;
  std::string name;
  std::function<Finding()> trace;
};

// NAME, KIND/NAME or NAMESPACE::NAME. A served name may have slashes of its own.
struct Query {
  static Query parse(std::string_view text);

  std::string ns;
  std::string kind;
  std::string name;
  std::string whole;  // Without the namespace.
};

// In the order in which a bare name is looked for. They last as long as the index.
std::vector<Subject> subjects_in(const Index& index);

// Those that it names, the likeliest first.
std::vector<const Subject*> matches_of(const Query& query, const std::vector<Subject>& subjects);

// Up to 5 that may have been meant, the nearest first.
std::vector<std::string> names_near(const Query& query, const std::vector<Subject>& subjects);

}  // namespace drover::overview
