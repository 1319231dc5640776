#include <ranges>

#include "agents/dataset/formats.h"
#include "base/text.h"

namespace drover::dataset {
namespace {

constexpr std::string_view separators = ",;\t|";
constexpr int most_title_records = 20;

using Cells = std::vector<std::string>;

class CsvReader {
 public:
  CsvReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  bool done() const { return rest_.empty(); }
  char separator() const { return separator_; }

  // "line 7: ...", of where the last record began.
  Failure located(const Error& error) const { return wrap(error, fmt::format("line {}", began_)); }

  Result<Cells> next() {
    began_ = line_;
    Cells cells;
    for (bool more = true; more;) {
      auto cell = next_cell();
      if (!cell) return located(cell.error());
      cells.push_back(std::move(*cell));
      more = rest_.starts_with(separator_);
      advance(std::min<std::size_t>(1, rest_.size()));
    }
    return cells;
  }

 private:
  void advance(std::size_t bytes) {
    line_ += std::ranges::count(rest_.substr(0, bytes), '\n');
    rest_.remove_prefix(bytes);
  }

  std::size_t after_spaces(std::size_t at) const {
    return std::min(rest_.find_first_not_of(' ', at), rest_.size());
  }

  std::size_t cell_end(std::size_t at) const {
    while (at < rest_.size() && rest_[at] != separator_ && rest_[at] != '\n') ++at;
    return at;
  }

  Result<std::string> next_cell() {
    if (const std::size_t start = after_spaces(0); rest_.substr(start).starts_with('"')) {
      auto cell = quoted_cell(start + 1);
      // Many programs write tabs with no quoting, and a prompt may begin with a quotation.
      if (cell || separator_ != '\t') return cell;
    }
    std::string cell(rest_.substr(0, cell_end(0)));
    advance(cell.size());
    return cell;
  }

  Result<std::string> quoted_cell(std::size_t at) {
    std::string cell;
    for (;; cell += '"', ++at) {
      const std::size_t quote = rest_.find('"', at);
      if (quote == std::string_view::npos) return fail("a quotation mark is never closed");
      cell += rest_.substr(at, quote - at);
      at = quote + 1;
      if (!rest_.substr(at).starts_with('"')) break;
    }
    at = after_spaces(at);
    if (cell_end(at) != at)
      return fail("text follows a closing quotation mark: write one inside a cell twice");
    advance(at);
    return cell;
  }

  std::string_view rest_;
  char separator_;
  std::int64_t line_ = 1;
  std::int64_t began_ = 1;
};

bool is_blank_cell(const std::string& cell) { return trim(cell).empty(); }

// A reader that stands at the first row of data.
struct Table {
  CsvReader reader;
  Columns columns;
  Cells header;  // Empty if there is none.
};

// The header tells the separator too. A miss is reported for the widest record, as the likeliest.
Result<Table> find_header(std::string_view text, const Options& options) {
  Result<Table> miss = fail("it has no header");
  std::size_t widest = 0;
  for (const char separator : separators) {
    CsvReader reader(text, separator);
    for (int tried = 0; tried < most_title_records && !reader.done(); ++tried) {
      const auto cells = reader.next();
      if (!cells && widest == 0) miss = Failure(cells.error());
      if (!cells) break;
      const auto columns = find_columns(*cells, options);
      if (columns) return Table{reader, *columns, *cells};
      if (columns.error().cause != Cause::not_found) return reader.located(columns.error());
      // Of two with several cells the earlier counts, since prompts are full of commas.
      if (const std::size_t width = std::min<std::size_t>(cells->size(), 2) * (100 - tried);
          width > widest) {
        widest = width;
        miss = reader.located(columns.error());
      }
    }
  }
  return miss;
}

// For columns given by number, the separator is the first that every record has often enough.
Result<Table> without_header(std::string_view text, Columns columns) {
  if (columns.prompt == columns.answer) return fail("one column cannot be both prompt and answer");
  const std::size_t needed = std::max(columns.prompt, columns.answer) + 1;
  for (const char separator : std::string_view("\t;,|")) {
    CsvReader trial(text, separator);
    bool fits = true;
    for (int tried = 0; fits && tried < most_title_records && !trial.done(); ++tried) {
      const auto cells = trial.next();
      fits = cells && (cells->size() >= needed || std::ranges::all_of(*cells, is_blank_cell));
    }
    if (fits) return Table{CsvReader(text, separator), columns, {}};
  }
  return fail("not all of its first lines have {} cells", needed);
}

Result<Table> open_table(std::string_view text, const Options& options) {
  const std::size_t prompt = parse_number<std::uint16_t>(options.prompt).value_or(0);
  const std::size_t answer = parse_number<std::uint16_t>(options.answer).value_or(0);
  if (prompt > 0 && answer > 0) return without_header(text, {prompt - 1, answer - 1});
  return find_header(text, options);
}

Result<> add_record(std::vector<Row>& rows, Cells cells, const Table& table,
                    const Options& options) {
  const Cells& header = table.header;
  if (std::ranges::all_of(cells, is_blank_cell) || cells == header) return {};
  if (!header.empty() &&
      !std::ranges::all_of(cells | std::views::drop(header.size()), is_blank_cell)) {
    return fail("it has {} cells and the header has {}: put a cell with {:?} in quotes",
                cells.size(), header.size(), table.reader.separator());
  }
  const auto [prompt, answer] = table.columns;
  cells.resize(std::max(prompt, answer) + 1);
  // Spaces in a prompt are its own, unless the header shows that cells are padded.
  const bool is_padded = !header.empty() && trim(header[prompt]) != header[prompt];
  Row row{std::string(is_padded ? trim(cells[prompt]) : cells[prompt]), {cells[answer]}};
  return add_row(rows, std::move(row), options, table.reader.separator() == ';');
}

}  // namespace

Result<std::vector<Row>> read_csv_rows(std::string_view text, const Options& options) {
  auto table = open_table(text, options);
  if (!table) return Failure(table.error());
  std::vector<Row> rows;
  while (!table->reader.done()) {
    auto cells = table->reader.next();
    if (!cells) return Failure(cells.error());
    if (const auto added = add_record(rows, std::move(*cells), *table, options); !added)
      return table->reader.located(added.error());
  }
  return rows;
}

}  // namespace drover::dataset
