// Rows under named columns, written for people, spreadsheets or programs.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace pagoda {

enum class TableFormat { kText, kCsv, kJson };

// Takes "table", "csv" or "json". Throws a UserError.
TableFormat parse_table_format(std::string_view name);

class Table {
 public:
  explicit Table(const std::vector<std::string>& columns);

  // An array with one plain value a column.
  void add(Json row);

  std::string write(TableFormat format) const;

 private:
  std::string as_text() const;
  std::string as_csv() const;
  std::string as_json() const;

  std::shared_ptr<Json> rows_;  // the first is the columns' names
};

}  // namespace pagoda
