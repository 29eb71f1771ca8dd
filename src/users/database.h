// A connection to an SQLite file: statements with bound values, and transactions.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace pagoda {

// For one thread at a time. Every failure is an Error that names the file.
class Database {
 public:
  using Values = std::initializer_list<std::variant<int64_t, std::string_view>>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t integer(int column) const;
    std::string text(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  // The file must exist.
  explicit Database(std::filesystem::path file);

  const std::filesystem::path& file() const { return file_; }

  void run_script(const char* statements);
  void run(const char* statement, Values values = {}, const std::function<void(const Row&)>& take = {});

  // The first column of the last row, or 0 without one.
  int64_t number(const char* statement, Values values = {});

  // All of the work is stored, or none. It waits for other writers, in other processes too.
  void transact(const std::function<void()>& work);

 private:
  void check(int status) const;

  std::filesystem::path file_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace pagoda
