#include "overview/screen.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include <fmt/ranges.h>

#include "base/plain_text.h"
#include "base/text.h"
#include "overview/trace.h"

namespace drover::overview {
namespace {

using Cells = std::vector<std::string>;

constexpr std::size_t widest_cell = 36;
constexpr std::size_t fewest_rows = 2;
constexpr std::size_t widest_prose = 100;

std::string word_for(State state) { return boost::describe::enum_to_string(state, ""); }

std::string coloured(std::string line, State state, const Screen& screen) {
  if (!screen.has_colours || state > State::degraded) return line;
  return fmt::format("\x1B[{}m{}\x1B[0m", state == State::failing ? 31 : 33, line);
}

std::string or_dash(std::string text) { return text.empty() ? "-" : std::move(text); }

// "a, b, +3"
std::string list_text(const Cells& items, std::size_t most = 2) {
  const std::size_t more = items.size() - std::min(items.size(), most);
  return fmt::format("{}{}", fmt::join(items | std::views::take(most), ", "),
                     more > 0 ? fmt::format(", +{}", more) : "");
}

std::string cause_text(const Entry& entry) {
  if (entry.state == State::asleep || entry.message.empty()) return "";
  return fmt::format("{}: {}", entry.reason, entry.message);
}

std::string scores_text(const std::vector<Score>& scores) {
  Cells texts;
  for (const Score& each : scores) {
    texts.push_back(fmt::format("{} {} {:.3g}{}", each.task, each.metric, each.value,
                                each.baseline ? fmt::format(" (was {:.3g})", *each.baseline) : ""));
  }
  return list_text(texts);
}

// One table. Each row starts with a name and a state, and ends with free text.
struct Section {
  struct Row {
    const Entry* entry;
    Cells cells;
    std::string detail;
  };

  void add(const Entry& entry, Cells cells, std::string usual_detail = "") {
    std::string cause = cause_text(entry);
    rows.push_back({&entry, std::move(cells), cause.empty() ? std::move(usual_detail) : cause});
  }

  std::string title;
  Cells header;
  std::vector<Row> rows;
  std::size_t shown = 0;
};

Section models_section(const Overview& all) {
  Section section{"MODEL", {"READY", "REQUESTS"}};
  for (const Model& model : all.models) {
    std::set<std::string> places;
    for (const Replica& each : model.replicas) {
      if (!each.node.empty())
        places.insert(each.flavor.empty() ? each.node
                                          : fmt::format("{} ({})", each.node, each.flavor));
    }
    Cells facts;
    if (!model.served_name.empty() && model.served_name != model.name)
      facts.push_back("as " + model.served_name);
    if (!places.empty()) facts.push_back("on " + list_text({places.begin(), places.end()}));
    if (model.sleepers > 0) facts.push_back(count_of(model.sleepers, "sleeper"));
    section.add(model,
                {fmt::format("{}/{}", model.ready, model.wanted),
                 model.waiting > 0 ? fmt::format("{}, {} wait", model.running, model.waiting)
                                   : std::to_string(model.running)},
                list_text(facts, facts.size()));
    if (all.routers.empty()) section.rows.back().cells.back() = "-";
  }
  return section;
}

Section adapters_section(const Overview& all) {
  Section section{"ADAPTER", {"LOADED", "BASE"}};
  for (const Adapter& each : all.adapters) {
    section.add(each,
                {fmt::format("{}/{}", each.pods.size(), each.wanted), or_dash(each.base_model)},
                !each.pods.empty() ? "on " + list_text(each.pods)
                : each.on_demand   ? "on demand"
                                   : "");
  }
  return section;
}

Section sleepers_section(const Overview& all) {
  Section section{"SLEEPER", {"MODEL", "NODE", "FOR"}};
  for (const Sleeper& each : all.sleepers) {
    section.add(each, {each.model, each.node, each.since ? age_text(all.time - *each.since) : "-"},
                list_text(each.gpus));
  }
  return section;
}

std::string occupants_text(const Node& node) {
  std::set<std::string> awake;
  std::set<std::string> asleep;
  std::size_t adapters = 0;
  for (const Occupant& each : node.occupants) {
    (each.state == State::asleep ? asleep : awake)
        .insert(each.model.empty() ? each.name : each.model);
    adapters += each.adapters.size();
  }
  Cells parts;
  if (!awake.empty()) parts.push_back("awake: " + list_text({awake.begin(), awake.end()}, 3));
  if (!asleep.empty()) parts.push_back("asleep: " + list_text({asleep.begin(), asleep.end()}, 3));
  if (adapters > 0) parts.push_back(count_of(adapters, "adapter"));
  return fmt::to_string(fmt::join(parts, "; "));
}

Section nodes_section(const Overview& all) {
  Section section{"NODE", {"GPUS", "TYPE"}};
  for (const Node& node : all.nodes) {
    const auto taken = std::ranges::count(node.gpus, true, &Gpu::taken);
    const std::string type = node.instance_type.empty() ? node.gpu_type : node.instance_type;
    section.add(node,
                {node.gpus.empty() ? "-" : fmt::format("{}/{}", taken, node.gpus.size()),
                 node.simulated ? std::string(trim(type + " (simulated)")) : or_dash(type)},
                occupants_text(node));
  }
  // Of healthy nodes, those with GPUs matter most.
  std::ranges::stable_sort(section.rows, {}, [](const Section::Row& row) {
    return std::pair(row.entry->state, row.cells.front() == "-");
  });
  return section;
}

// Those that are ready are among the nodes.
Section claims_section(const Overview& all) {
  Section section{"NODECLAIM", {"TYPE", "ZONE", "PRICE"}};
  for (const Claim& each : all.claims) {
    if (each.state == State::serving) continue;
    section.add(each, {or_dash(each.instance_type), or_dash(each.zone),
                       each.price ? fmt::format("{:.4g}/h", *each.price) : "-"});
  }
  return section;
}

Section evaluations_section(const Overview& all) {
  Section section{"EVALUATION", {"MODEL", "PROGRESS"}};
  for (const Evaluation& each : all.evaluations) {
    const bool counts = each.total > 0 && each.state != State::done;
    section.add(each, {each.model, counts ? fmt::format("{}/{}", each.done, each.total) : "-"},
                each.scores.empty() ? list_text(each.tasks) : scores_text(each.scores));
    if (each.state == State::running && !each.remaining.empty())
      section.rows.back().detail =
          fmt::format("{}; {} left", list_text(each.tasks), each.remaining);
  }
  std::ranges::stable_sort(section.rows, [](const Section::Row& a, const Section::Row& b) {
    return std::tie(a.entry->state, b.entry->created) < std::tie(b.entry->state, a.entry->created);
  });
  return section;
}

Section gates_section(const Overview& all) {
  Section section{"GATE", {"MODEL", "CANDIDATE", "SHARE"}};
  for (const Gate& each : all.gates) {
    section.add(each, {each.model, each.candidate, fmt::format("{}%", each.weight)});
    if (each.state == State::done && !each.scores.empty())
      section.rows.back().detail = "Promoted: " + scores_text(each.scores);
  }
  return section;
}

// Rows of trouble get lines first, and then the tables take turns.
void share_lines(std::vector<Section>& sections, std::size_t lines) {
  for (Section& each : sections) {
    each.shown = std::min(each.rows.size(), fewest_rows);
    lines -= std::min(lines, each.shown + (each.shown < each.rows.size() ? 3 : 2));
  }
  for (const State worst_left_out : {State::running, State::done}) {
    for (bool grew = true; grew;) {
      grew = false;
      for (Section& each : sections) {
        const std::size_t left = each.rows.size() - each.shown;
        if (left == 0 ||
            (worst_left_out != State::done && each.rows[each.shown].entry->state >= worst_left_out))
          continue;
        // The last row takes the line that would have counted it.
        if (left > 1 && lines == 0) continue;
        lines -= left > 1 ? 1 : 0;
        ++each.shown;
        grew = true;
      }
    }
  }
}

std::string rest_text(const Section& section) {
  std::map<State, std::size_t> counts;
  for (const Section::Row& row : section.rows | std::views::drop(section.shown))
    ++counts[row.entry->state];
  Cells parts;
  for (const auto& [state, count] : counts)
    parts.push_back(fmt::format("{} {}", count, word_for(state)));
  return fmt::format("... and {} more: {}", section.rows.size() - section.shown,
                     fmt::join(parts, ", "));
}

std::string section_text(const Section& section, bool names_namespaces, const Screen& screen) {
  const auto shown = std::span(section.rows).first(section.shown);
  std::vector<Cells> table{{section.title, "STATE"}};
  table.front().append_range(section.header);
  for (const auto& [entry, cells, detail] : shown) {
    const bool is_qualified = names_namespaces && !entry->ns.empty();
    Cells& row = table.emplace_back();
    row.push_back(is_qualified ? fmt::format("{}::{}", entry->ns, entry->name) : entry->name);
    row.push_back(section.title == "NODE" && entry->state == State::serving
                      ? "ready"
                      : word_for(entry->state));
    for (const std::string& cell : cells) row.push_back(shortened(printable(cell), widest_cell));
    row.push_back(detail);
  }
  const std::string aligned = format_table(table);
  const std::vector<std::string_view> lines = split(aligned, '\n');
  std::string text = "\n";
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const State state = i > 0 ? shown[i - 1].entry->state : State::done;
    text += coloured(shortened(lines[i], screen.width), state, screen) + '\n';
  }
  if (section.shown < section.rows.size())
    text += shortened(rest_text(section), screen.width) + '\n';
  return text;
}

Cells gap_lines(const std::vector<Gap>& gaps) {
  Cells lines;
  Cells forbidden;
  for (const Gap& gap : gaps) {
    if (gap.reason == "Forbidden") {
      forbidden.push_back(gap.resource.substr(0, gap.resource.find('.')));
    } else if (gap.reason != "NotInstalled") {
      lines.push_back(fmt::format("Not all {} could be read: {}", gap.resource, gap.message));
    }
  }
  if (!forbidden.empty())
    lines.push_back(fmt::format("You may not list {}.", fmt::join(forbidden, ", ")));
  return lines;
}

std::string heading_of(const Overview& all, const Screen& screen) {
  std::string line = all.ns.empty() ? "All namespaces" : "Namespace " + all.ns;
  if (std::ranges::any_of(all.gaps,
                          [](const Gap& gap) { return gap.resource.starts_with("leases"); }))
    return shortened(printable(line), screen.width) + '\n';
  std::set<std::string> leading;
  for (const Controller& each : all.controllers) {
    if (each.state == State::serving) leading.insert(each.name);
  }
  line += fmt::format(
      ": {}, {}{}", all.routers.empty() ? "NO ROUTER" : count_of(all.routers.size(), "router"),
      leading.empty() ? "no controller" : "controllers for ", fmt::join(leading, ", "));
  std::string text = coloured(shortened(printable(line), screen.width),
                              all.routers.empty() ? State::failing : State::serving, screen) +
                     '\n';
  for (const Controller& each : all.controllers) {
    if (each.state == State::failing && leading.insert(each.name).second) {
      text += coloured(fmt::format("The controller {} has died.", each.name), each.state, screen);
      text += '\n';
    }
  }
  return text;
}

// Breaks lines at spaces, but not within `a command`.
std::string paragraph(std::string_view label, std::string_view prose, const Screen& screen) {
  constexpr std::size_t indent = 8;
  const std::size_t width = std::min(screen.width, widest_prose);
  std::string text = fmt::format("{:{}}", label, indent);
  for (const std::string_view given : split(prose, '\n')) {
    if (text.ends_with('\n')) text += std::string(indent, ' ');
    std::size_t column = indent;
    std::string word;
    const std::string plain = printable(given);
    const std::vector<std::string_view> pieces = split(plain, ' ');
    for (const std::string_view& piece : pieces) {
      word += fmt::format("{}{}", word.empty() ? "" : " ", piece);
      if (std::ranges::count(word, '`') % 2 == 1 && &piece != &pieces.back()) continue;
      const bool wraps = column > indent && column + 1 + characters_in(word) > width;
      if (column > indent) text += wraps ? "\n" + std::string(indent, ' ') : " ";
      column = (wraps || column == indent ? indent : column + 1) + characters_in(word);
      text += std::exchange(word, "");
    }
    text += '\n';
  }
  return text.ends_with('\n') ? text : text + '\n';
}

}  // namespace

std::string format_overview(const Overview& all, const Screen& screen) {
  std::vector<Section> sections;
  for (const auto make : {models_section, adapters_section, sleepers_section, nodes_section,
                          claims_section, evaluations_section, gates_section}) {
    if (Section section = make(all); !section.rows.empty()) sections.push_back(std::move(section));
  }
  std::string text = heading_of(all, screen);
  if (all.models.empty()) {
    text += all.ns.empty() ? "There is no model: `drover serve` starts one.\n"
                           : "It has no model: -A shows all namespaces.\n";
  }
  Cells footer = gap_lines(all.gaps);
  const auto troubled = std::ranges::find_if(sections, [](const Section& each) {
    return each.rows.front().entry->state < State::running;
  });
  if (troubled != sections.end()) {
    const Entry& entry = *troubled->rows.front().entry;
    // A gate often has its model's name.
    footer.push_back(fmt::format(
        "For the cause and a remedy: drover explain {}{}{}{}", entry.ns,
        entry.ns.empty() ? "" : "::", troubled->title == "GATE" ? "gate/" : "", entry.name));
  }
  // One line is for the prompt, and one comes before the footer.
  const std::size_t taken = std::ranges::count(text, '\n') + footer.size() + 2;
  share_lines(sections, screen.height - std::min(screen.height, taken));
  for (Section& each : sections) {
    if (screen.rows)
      each.shown = *screen.rows == 0 ? each.rows.size() : std::min(*screen.rows, each.rows.size());
    text += section_text(each, all.ns.empty(), screen);
  }
  if (!footer.empty()) text += '\n';
  for (const std::string& line : footer) text += shortened(printable(line), screen.width) + '\n';
  return text;
}

std::string verdict_of(const Explanation& told) {
  const bool is_work = told.kind == "evaluation" || told.kind == "gate";
  const bool is_machine = told.kind.starts_with("node");
  switch (told.state) {
    case State::failing:
      return is_work ? "has a fault" : is_machine ? "is not ready" : "is not serving";
    case State::degraded:
      return is_machine ? "is ready, with a fault" : "is serving, with a fault";
    case State::starting:
      return is_work      ? "is not running yet"
             : is_machine ? "is not ready yet"
                          : "is not serving yet";
    case State::running:
      return "is running";
    case State::serving:
      return is_machine ? "is ready" : "is serving";
    case State::asleep:
      return "is asleep";
    case State::stopped:
      return "is stopped";
    case State::done:
      break;
  }
  return "has finished";
}

std::string format_explanation(const Explanation& told, const Screen& screen) {
  const std::string headline = fmt::format("{}/{} {}.", told.kind, told.name, verdict_of(told));
  std::string text = coloured(printable(headline), told.state, screen) + "\n\n";
  std::vector<Cells> chain;
  chain.reserve(told.chain.size());
  for (const Link& link : told.chain) chain.push_back({"  " + link.kind, link.name, link.note});
  text += format_table(chain);

  std::string body;
  if (!told.message.empty()) {
    const bool is_fault = !told.ok || told.state == State::degraded;
    body += paragraph(is_fault ? "Cause" : "State", told.reason + ": " + told.message, screen);
  }
  for (const std::string& line : told.log)
    body += fmt::format("{:8}| {}\n", &line == told.log.data() ? "Log" : "", printable(line));
  if (!told.remedy.empty()) body += paragraph("Remedy", told.remedy, screen);
  for (const std::string& note : told.notes) body += paragraph("Note", note, screen);
  for (const std::string& line : gap_lines(told.gaps)) body += paragraph("Note", line, screen);
  return body.empty() ? text : text + '\n' + body;
}

}  // namespace drover::overview
