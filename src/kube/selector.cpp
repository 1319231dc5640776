#include "kube/selector.h"

#include <algorithm>

#include <xxhash.h>

#include "base/text.h"

namespace drover::kube {
namespace {

using Operator = Requirement::Operator;

constexpr std::size_t max_label = 63;

bool is_lower_or_digit(char c) { return is_digit(c) || is_lower(c); }
bool is_label_character(char c) { return is_alphanumeric(c) || c == '-' || c == '_' || c == '.'; }

bool is_dns_subdomain(std::string_view text) {
  const auto allowed = [](char c) { return is_lower_or_digit(c) || c == '-' || c == '.'; };
  return !text.empty() && text.size() <= 253 && std::ranges::all_of(text, allowed) &&
         is_lower_or_digit(text.front()) && is_lower_or_digit(text.back()) &&
         !text.contains("..") && !text.contains(".-") && !text.contains("-.");
}

bool takes_values(Operator op) { return op == Operator::in || op == Operator::not_in; }

Result<> validate(const Requirement& term) {
  if (!is_label_key(term.key)) return fail(Cause::malformed, "{:?} is not a label key", term.key);
  if (term.operator_ == Operator::misspelled) {
    return fail(Cause::malformed, "the operator for {:?} is not In, NotIn, Exists or DoesNotExist",
                term.key);
  }
  if (takes_values(term.operator_) == term.values.empty()) {
    return fail(Cause::malformed, "the term for {:?} {}", term.key,
                term.values.empty() ? "needs a value" : "takes no values");
  }
  for (const std::string& value : term.values) {
    if (!is_label_value(value)) return fail(Cause::malformed, "{:?} is not a label value", value);
  }
  return {};
}

bool holds(const Requirement& term, const Labels& labels) {
  const auto label = labels.find(term.key);
  const bool found = label != labels.end() && (!takes_values(term.operator_) ||
                                               std::ranges::contains(term.values, label->second));
  return term.operator_ != Operator::misspelled &&
         found == (term.operator_ == Operator::in || term.operator_ == Operator::exists);
}

std::string term_text(const Requirement& term) {
  if (term.operator_ == Operator::exists) return term.key;
  if (term.operator_ == Operator::does_not_exist) return '!' + term.key;
  std::string text = term.key + (term.operator_ == Operator::in ? " in (" : " notin (");
  for (const std::string& value : term.values) text += value + ',';
  text.back() = ')';
  return text;
}

class SelectorReader {
 public:
  explicit SelectorReader(std::string_view text) : rest_(trim(text)) {}

  bool done() const { return rest_.empty(); }

  bool take(std::string_view symbol) {
    if (!rest_.starts_with(symbol)) return false;
    rest_ = trim(rest_.substr(symbol.size()));
    return true;
  }

  Result<Requirement> term() {
    if (take("!")) return Requirement{word(), Operator::does_not_exist};
    Requirement read{word(), Operator::exists};
    if (done() || rest_.starts_with(',')) return read;
    if (take("==") || take("=")) return Requirement{read.key, Operator::in, {word()}};
    if (take("!=")) return Requirement{read.key, Operator::not_in, {word()}};
    const std::string verb = word();
    if ((verb != "in" && verb != "notin") || !take("(")) {
      return fail(Cause::malformed, "expected =, !=, in (...) or notin (...) after {:?}", read.key);
    }
    read.operator_ = verb == "in" ? Operator::in : Operator::not_in;
    do {
      read.values.push_back(word());
    } while (take(","));
    if (!take(")")) return fail(Cause::malformed, "expected ) after the values of {:?}", read.key);
    return read;
  }

 private:
  std::string word() {
    std::string taken(rest_.substr(0, rest_.find_first_of(" \t\r\n,=!()<>")));
    take(taken);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace

template const Codec& codec_of<LabelSelector>();

void Requirement::describe(Fields<Requirement>& field) {
  field(&Requirement::key, "The label to look at.").required();
  field(&Requirement::operator_, "NotIn also holds when the label is absent.").required();
  field(&Requirement::values, "For In and NotIn, and for them alone.").atomic();
}

void LabelSelector::describe(Fields<LabelSelector>& field) {
  field(&LabelSelector::match_labels, "Labels that must all have these values.");
  field(&LabelSelector::match_expressions, "Further terms that must all hold.").atomic();
  field.whole().keywords["x-kubernetes-map-type"] = "atomic";
}

Result<LabelSelector> LabelSelector::parse(std::string_view text) {
  LabelSelector selector;
  SelectorReader reader(text);
  if (reader.done()) return selector;
  do {
    auto term = reader.term();
    if (!term) return Failure(term.error());
    if (const auto valid = validate(*term); !valid) return Failure(valid.error());
    selector.match_expressions.push_back(std::move(*term));
  } while (reader.take(","));
  if (reader.done()) return selector;
  return fail(Cause::malformed, "expected a comma after the term for {:?}",
              selector.match_expressions.back().key);
}

Result<std::string> LabelSelector::text() const {
  std::string out;
  for (const auto& [key, value] : match_labels) {
    if (const auto valid = validate({key, Operator::in, {value}}); !valid) {
      return Failure(valid.error());
    }
    out += fmt::format("{}={},", key, value);
  }
  for (const Requirement& term : match_expressions) {
    if (const auto valid = validate(term); !valid) return Failure(valid.error());
    out += term_text(term) + ',';
  }
  if (!out.empty()) out.pop_back();
  return out;
}

bool LabelSelector::matches(const Labels& labels) const {
  return has_labels(labels, match_labels) &&
         std::ranges::all_of(match_expressions,
                             [&](const Requirement& term) { return holds(term, labels); });
}

bool has_labels(const Labels& labels, const Labels& wanted) {
  return std::ranges::all_of(wanted, [&](const auto& pair) {
    const auto found = labels.find(pair.first);
    return found != labels.end() && found->second == pair.second;
  });
}

bool is_label_key(std::string_view text) {
  if (const auto parts = cut(text, "/")) {
    if (!is_dns_subdomain(parts->first)) return false;
    text = parts->second;
  }
  return !text.empty() && is_label_value(text);
}

bool is_label_value(std::string_view text) {
  return text.empty() ||
         (text.size() <= max_label && std::ranges::all_of(text, is_label_character) &&
          is_alphanumeric(text.front()) && is_alphanumeric(text.back()));
}

std::string label_value_for(std::string_view name) {
  if (is_label_value(name)) return std::string(name);
  constexpr std::size_t hash_length = 16;
  std::string start(name.substr(0, max_label - hash_length - 1));
  std::ranges::replace_if(start, [](char c) { return !is_label_character(c); }, '-');
  if (!is_alphanumeric(start.front())) start.front() = 'x';
  return fmt::format("{}-{:016x}", start, XXH3_64bits(name.data(), name.size()));
}

}  // namespace drover::kube
