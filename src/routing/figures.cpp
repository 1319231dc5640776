#include "routing/figures.h"

#include <algorithm>
#include <ranges>

#include <boost/json.hpp>

#include "base/text.h"

namespace drover::routing {
namespace {

constexpr int figures_version = 1;
constexpr std::int64_t largest_figure = std::int64_t{1} << 53U;  // So that sums cannot overflow.

// Its counts, in the order of a row.
template <class Model>
auto counts_in(Model& model) {
  constexpr std::size_t totals = 4;
  std::array<decltype(&model.requests), totals + first_token_bounds.size() + 1> counts{
      &model.requests, &model.failed, &model.prompt_tokens, &model.cached_tokens};
  std::ranges::transform(model.first_tokens, counts.begin() + totals,
                         [](auto& count) { return &count; });
  return counts;
}

Result<ModelFigures> read_row(const boost::json::value& row) {
  if (!row.is_array()) return fail(Cause::malformed, "a model's figures are no list");
  ModelFigures model;
  for (const auto& [count, given] : std::views::zip(counts_in(model), row.get_array())) {
    if (!given.is_int64() || given.get_int64() < 0 || given.get_int64() > largest_figure)
      return fail(Cause::malformed, "a figure is no count");
    *count = given.get_int64();
  }
  return model;
}

}  // namespace

ModelFigures& ModelFigures::operator+=(const ModelFigures& more) {
  for (const auto& [own, added] : std::views::zip(counts_in(*this), counts_in(more)))
    *own += *added;
  return *this;
}

ModelFigures ModelFigures::since(const ModelFigures& before) const {
  ModelFigures change = *this;
  for (const auto& [own, old] : std::views::zip(counts_in(change), counts_in(before)))
    *own = std::max<std::int64_t>(*own - *old, 0);
  return change;
}

void ModelFigures::add_first_tokens(double upper_bound, std::int64_t count) {
  first_tokens.at(std::ranges::lower_bound(first_token_bounds, upper_bound) -
                  first_token_bounds.begin()) += count;
}

std::string format_figures(const FiguresByModel& models) {
  boost::json::object rows;
  rows.reserve(models.size());
  for (const auto& [name, model] : models) {
    boost::json::array row;
    for (const std::int64_t* count : counts_in(model)) row.push_back(*count);
    while (!row.empty() && row.back() == 0) row.pop_back();
    if (!row.empty()) rows[valid_utf8(name)] = std::move(row);
  }
  return boost::json::serialize(rows);
}

std::string format_figures(const Figures& figures) {
  return fmt::format(R"({{"version":{},"router":{},"models":{}}})", figures_version,
                     boost::json::serialize(figures.router), format_figures(figures.models));
}

Result<Figures> parse_figures(std::string_view text) {
  boost::system::error_code error;
  const boost::json::value page = boost::json::parse(text, error);
  const auto* version = page.find_pointer("/version", error);
  const auto* router = page.find_pointer("/router", error);
  const auto* models = page.find_pointer("/models", error);
  if (version == nullptr || *version != figures_version || router == nullptr ||
      !router->is_string() || models == nullptr || !models->is_object()) {
    return fail(Cause::malformed, "its figures are in a form that this version cannot read");
  }
  if (models->get_object().size() > Figures::most_models)
    return fail(Cause::too_large, "it has more than {} models", Figures::most_models);
  Figures figures{.router = std::string(truncate(router->get_string(), 64))};
  for (const auto& [name, row] : models->get_object()) {
    const auto model = read_row(row);
    if (!model) return Failure(model.error());
    figures.models.emplace(name, *model);
  }
  return figures;
}

}  // namespace drover::routing
