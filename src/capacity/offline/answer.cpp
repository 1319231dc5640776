#include "capacity/offline/answer.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <boost/json/serialize.hpp>
#include <fmt/ranges.h>

#include "api/node_labels.h"
#include "base/plain_text.h"

namespace drover::capacity {
namespace {

constexpr std::size_t max_rows = 50;
constexpr std::size_t max_names = 3;

// Writes JSON as it goes, with prices as people write them.
class JsonWriter {
 public:
  JsonWriter& key(std::string_view name) {
    value(name).out_ += ':';
    return *this;
  }

  JsonWriter& value(std::string_view text) {
    separate();
    const auto is_special = [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; };
    if (std::ranges::any_of(text, is_special)) {
      out_ += boost::json::serialize(text);
    } else {
      out_.append(1, '"').append(text) += '"';
    }
    return *this;
  }

  JsonWriter& value(double number) {
    separate();
    fmt::format_to(std::back_inserter(out_), "{}", number);
    return *this;
  }

  template <class Range>
  JsonWriter& texts(const Range& all) {
    open('[');
    for (const std::string_view text : all) value(text);
    return close(']');
  }

  JsonWriter& open(char bracket) {
    separate();
    out_ += bracket;
    return *this;
  }

  JsonWriter& close(char bracket) {
    out_ += bracket;
    return *this;
  }

  std::string finish() && { return std::move(out_ += '\n'); }

 private:
  void separate() {
    if (!out_.empty() && out_.back() != '{' && out_.back() != '[' && out_.back() != ':')
      out_ += ',';
  }

  std::string out_;
};

using Row = std::vector<std::string>;

std::string table_of(const std::vector<Row>& rows, std::size_t left_out) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (auto [width, cell] : std::views::zip(widths, row)) width = std::max(width, cell.size());
  }
  std::string out;
  for (const Row& row : rows) {
    for (const auto [width, cell] : std::views::zip(widths, row))
      out += fmt::format("{:{}}", cell, width + 2);
    out.resize(out.find_last_not_of(' ') + 1);
    out += '\n';
  }
  if (left_out > 0) out += fmt::format("and {} more, which -o json lists\n", left_out);
  return out + '\n';
}

std::string some_of(const std::vector<std::string_view>& names) {
  const std::string first = fmt::to_string(fmt::join(names | std::views::take(max_names), ", "));
  return names.size() <= max_names ? first
                                   : fmt::format("{} and {} more", first, names.size() - max_names);
}

std::string or_dash(std::string_view text) { return std::string(text.empty() ? "-" : text); }

std::vector<std::string> refusals_of(const Replica& replica, const Outcome& outcome) {
  std::vector<std::string> all;
  for (const auto [option, why] : std::views::zip(*replica.options, outcome.refusals))
    all.push_back(option.flavor.empty() ? why : fmt::format("{}: {}", option.flavor, why));
  return all;
}

void write_machine(JsonWriter& out, const Problem& problem, const Machine& machine) {
  out.key("instanceType").value((*problem.catalog)[machine.type].name);
  out.key("price").value(machine.price).key("pool").value(problem.pools[machine.pool].name);
  out.key("zone").value(kube::value_of(machine.labels, api::node_label::zone));
  out.key("capacityType").value(kube::value_of(machine.labels, api::node_label::capacity_type));
  out.key("labels").open('{');
  for (const auto& [key, value] : machine.labels) out.key(key).value(value);
  out.close('}').key("instanceTypes").texts(machine.instance_types).key("requests").open('{');
  for (const auto& [key, amount] : machine.requests) out.key(key).value(amount.text());
  out.close('}');
}

}  // namespace

Answer::Answer(const Question& question, const Plan& plan)
    : question_(&question),
      plan_(&plan),
      on_machine_(plan.machines.size()),
      on_node_(question.problem.nodes.size()),
      unplaced_(question.ruled_out) {
  for (const Machine& machine : plan.machines) price_ += machine.price;
  price_ = std::round(price_ * 1e9) / 1e9;  // So that 0.1 and 0.2 make 0.3.
  for (std::size_t i = 0; i < plan.outcomes.size(); ++i) {
    const Replica& replica = question.problem.replicas[i];
    const Outcome& outcome = plan.outcomes[i];
    if (!outcome.option) {
      const std::string reason = fmt::to_string(fmt::join(refusals_of(replica, outcome), "; "));
      for (const std::string& pod : replica.pods) unplaced_.emplace_back(pod, reason);
      continue;
    }
    for (const auto [pod, seat] : std::views::zip(replica.pods, outcome.seats))
      (seat.is_new ? on_machine_ : on_node_)[seat.index].emplace_back(pod);
    placed_ += replica.pods.size();
    if (!(*replica.options)[*outcome.option].flavor.empty()) flavored_.push_back(i);
  }
}

std::string Answer::node_name(const Seat& seat) const {
  return seat.is_new ? fmt::format("new-{}", seat.index + 1)
                     : question_->problem.nodes[seat.index].name;
}

std::string Answer::json() const {
  const Problem& problem = question_->problem;
  JsonWriter out;
  out.open('{').key("nodes").open('[');
  for (std::size_t i = 0; i < on_machine_.size(); ++i) {
    write_machine(out.open('{').key("name").value(node_name({true, i})), problem,
                  plan_->machines[i]);
    out.key("pods").texts(on_machine_[i]).close('}');
  }
  out.close(']').key("existingNodes").open('[');
  for (const auto [node, pods] : std::views::zip(problem.nodes, on_node_)) {
    if (!pods.empty())
      out.open('{').key("name").value(node.name).key("pods").texts(pods).close('}');
  }
  out.close(']').key("replicas").open('[');
  for (const std::size_t i : flavored_) {
    const std::vector<Option>& options = *problem.replicas[i].options;
    const Outcome& outcome = plan_->outcomes[i];
    out.open('{').key("pods").texts(problem.replicas[i].pods);
    out.key("flavor").value(options[*outcome.option].flavor).key("refused").open('[');
    for (const auto [option, why] : std::views::zip(options, outcome.refusals))
      out.open('{').key("flavor").value(option.flavor).key("reason").value(why).close('}');
    out.close(']').close('}');
  }
  out.close(']').key("unplaced").open('[');
  for (const auto& [pod, reason] : unplaced_)
    out.open('{').key("pod").value(pod).key("reason").value(reason).close('}');
  out.close(']').key("totalPrice").value(price_).key("notes").texts(question_->notes).close('}');
  return std::move(out).finish();
}

std::string Answer::machine_table() const {
  const Problem& problem = question_->problem;
  std::vector<Row> rows{{"NODE", "TYPE", "POOL", "ZONE", "CAPACITY", "PRICE/H", "PODS"}};
  std::size_t left_out = 0;
  const auto fits = [&] {
    left_out += rows.size() > max_rows ? 1 : 0;
    return left_out == 0;
  };
  const auto add = [&](const Seat& seat, const kube::Labels& labels, std::string_view pool,
                       std::string price, const Names& pods) {
    rows.push_back({node_name(seat),
                    or_dash(kube::value_of(labels, api::node_label::instance_type)), or_dash(pool),
                    or_dash(kube::value_of(labels, api::node_label::zone)),
                    or_dash(kube::value_of(labels, api::node_label::capacity_type)),
                    std::move(price), some_of(pods)});
  };
  for (std::size_t i = 0; i < on_machine_.size(); ++i) {
    const Machine& machine = plan_->machines[i];
    if (!fits()) continue;
    add({true, i}, machine.labels, problem.pools[machine.pool].name,
        fmt::format("{:.4f}", machine.price), on_machine_[i]);
  }
  for (std::size_t i = 0; i < on_node_.size(); ++i) {
    const kube::Labels& labels = problem.nodes[i].labels;
    if (on_node_[i].empty() || !fits()) continue;
    add({false, i}, labels, kube::value_of(labels, api::node_label::pool), "exists", on_node_[i]);
  }
  return rows.size() > 1 ? table_of(rows, left_out) : "";
}

std::string Answer::flavor_table() const {
  if (flavored_.empty()) return "";
  std::vector<Row> rows{{"REPLICA", "FLAVOR", "NODES", "WHY NOT A BETTER FLAVOR"}};
  for (const std::size_t i : flavored_ | std::views::take(max_rows)) {
    const Replica& replica = question_->problem.replicas[i];
    const Outcome& outcome = plan_->outcomes[i];
    std::vector<std::string> nodes;
    for (const Seat& seat : outcome.seats) {
      if (!std::ranges::contains(nodes, node_name(seat))) nodes.push_back(node_name(seat));
    }
    const std::vector<std::string> refusals = refusals_of(replica, outcome);
    rows.push_back({replica.pods.front(), (*replica.options)[*outcome.option].flavor,
                    some_of({nodes.begin(), nodes.end()}), refusals.empty() ? "-" : refusals[0]});
    for (const std::string& why : refusals | std::views::drop(1)) rows.push_back({"", "", "", why});
  }
  return table_of(rows, flavored_.size() - std::min(flavored_.size(), max_rows));
}

std::string Answer::unplaced_list() const {
  if (unplaced_.empty()) return "";
  std::map<std::string_view, Names> by_reason;
  for (const auto& [pod, reason] : unplaced_) by_reason[reason].emplace_back(pod);
  std::vector<Row> rows{{"UNPLACED", "WHY"}};
  std::size_t left_out = unplaced_.size();
  for (const auto& [reason, pods] : by_reason | std::views::take(max_rows)) {
    rows.push_back({some_of(pods), std::string(reason)});
    left_out -= pods.size();
  }
  return table_of(rows, left_out);
}

std::string Answer::text() const {
  std::string out = machine_table() + flavor_table() + unplaced_list();
  for (const std::string& note : question_->notes) out += fmt::format("Note: {}\n", note);
  return out + fmt::format("{} for {:.4f} an hour; {} placed, {} unplaced.\n",
                           count_of(on_machine_.size(), "new machine"), price_,
                           count_of(placed_, "pod"), unplaced_.size());
}

}  // namespace drover::capacity
