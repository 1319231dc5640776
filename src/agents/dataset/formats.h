#pragma once

#include <span>

#include "agents/dataset/dataset.h"

// What the readers of the two formats share. They take the result of `text_of`.
namespace drover::dataset {

struct Columns {
  std::size_t prompt = 0;
  std::size_t answer = 0;
};

// Among a header's cells or an object's keys. The cause is `not_found` if one is not there.
Result<Columns> find_columns(std::span<const std::string> names, const Options& options);

// Checks a row and adds it. Where commas may be decimal ones, a number cannot have any.
Result<> add_row(std::vector<Row>& rows, Row row, const Options& options,
                 bool has_decimal_commas = false);

Result<std::vector<Row>> read_json_rows(std::string_view text, const Options& options);
Result<std::vector<Row>> read_csv_rows(std::string_view text, const Options& options);

}  // namespace drover::dataset
