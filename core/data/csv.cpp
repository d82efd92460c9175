#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "data/table.h"

namespace halftune {
namespace {

constexpr int most_lines_above_header = 50;

using Fields = std::vector<std::string>;

// RFC 4180, with any separator and with blanks around a field.
class CsvReader {
 public:
  CsvReader(fs::path path, std::string_view text, char separator, std::int64_t line, bool has_quoting = true)
      : path_(std::move(path)), rest_(text), separator_(separator), line_(line), has_quoting_(has_quoting) {}

  bool at_end() const { return rest_.empty(); }
  std::int64_t line() const { return line_; }

  // Without the empty fields at its end.
  Fields next_record() {
    Fields fields;
    for (bool more = true; more;) {
      if (fields.size() == most_table_columns)
        refuse(concat("has more than ", most_table_columns, " columns"), "Keep only those that are needed");
      skip_blanks();
      fields.push_back(has_quoting_ && rest_.starts_with('"') ? quoted_field() : plain_field());
      more = rest_.starts_with(separator_);
      if (!at_end()) rest_.remove_prefix(1);
    }
    ++line_;
    while (!fields.empty() && trim(fields.back()).empty()) fields.pop_back();
    return fields;
  }

 private:
  [[noreturn]] void refuse(const std::string& cause, const char* remedy) const {
    throw InputError(path_.string(), ", line ", line_, ": ", cause, ". ", remedy, ".");
  }

  bool ends_field(char letter) const { return letter == separator_ || letter == '\n'; }

  void skip_blanks() {
    while (!at_end() && !ends_field(rest_.front()) && (rest_.front() == ' ' || rest_.front() == '\t')) {
      rest_.remove_prefix(1);
    }
  }

  std::string plain_field() {
    const std::string_view field(
        rest_.begin(), std::ranges::find_if(rest_, [this](char letter) { return ends_field(letter); }));
    rest_.remove_prefix(field.size());
    return std::string(trim(field));
  }

  std::string quoted_field() {
    constexpr const char* remedy = "Put quotes around the whole field, and double each quote inside it";
    std::string field;
    while (true) {
      const std::size_t quote = rest_.find('"', 1);
      if (quote == std::string_view::npos) refuse("has a quote that is never closed", remedy);
      field += rest_.substr(1, quote - 1);
      rest_.remove_prefix(quote + 1);
      if (!rest_.starts_with('"')) break;
      field += '"';
    }
    skip_blanks();
    if (!at_end() && !ends_field(rest_.front()))
      refuse("has a quote that does not close at the end of its field", remedy);
    line_ += std::ranges::count(field, '\n');
    return field;
  }

  fs::path path_;
  std::string_view rest_;
  char separator_;
  std::int64_t line_;
  bool has_quoting_;
};

struct CsvHeader {
  std::int64_t line = 0;
  char separator = ',';
  std::string_view below;
  Fields names;
  std::ptrdiff_t known = 0;  // how many of the known names it has
};

std::ptrdiff_t count_known(const Fields& names, const ColumnNames& known) {
  Fields keys(names.size());
  std::ranges::transform(names, keys.begin(), column_key);
  return std::ranges::count_if(known,
                               [&](const std::string& name) { return std::ranges::count(keys, name) > 0; });
}

// The line and the separator that give the most known columns, or two. Titles above it may hold anything.
std::optional<CsvHeader> find_header(const fs::path& path, std::string_view text, const ColumnNames& known) {
  const auto merit = [](const CsvHeader& header) { return std::pair(header.known, header.names.size()); };
  std::optional<CsvHeader> best;
  std::optional<std::string> first_problem;
  std::string separators = ",;\t|";
  for (int number = 1; number <= most_lines_above_header + 1 && !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (line.size() > 4 && ascii_lower(std::string(line.substr(0, 4))) == "sep=") {
      separators.insert(0, 1, line[4]);
      continue;
    }
    for (const char separator : separators) {
      CsvHeader header{.line = number, .separator = separator, .below = text};
      try {
        header.names = CsvReader(path, line, separator, number).next_record();
      } catch (const InputError& error) {
        if (!first_problem) first_problem = error.what();
      }
      if (header.names.empty()) continue;
      header.known = count_known(header.names, known);
      const bool may_replace = best && (best->line == number || header.known > best->known);
      if (!best || (may_replace && merit(header) > merit(*best))) best = std::move(header);
    }
    if (best && best->known >= 2) break;
  }
  if (!best && first_problem) throw InputError(*first_problem);
  return best;
}

// TSV proper knows no quoting, though spreadsheets use it. Quotes are text where each line is a whole row,
// and some of them cannot be quoting.
bool has_literal_quotes(const CsvHeader& header) {
  if (header.separator != '\t') return false;
  for (std::string_view text = header.below; !text.empty();) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (!trim(line).empty() && std::ranges::count(line, '\t') + 1 != std::ssize(header.names)) return false;
  }
  try {
    for (CsvReader reader({}, header.below, '\t', 0); !reader.at_end();) reader.next_record();
    return false;
  } catch (const InputError&) {
    return true;
  }
}

void each_row_below(const fs::path& path, const CsvHeader& header, const TakeRow& take) {
  CsvReader reader(path, header.below, header.separator, header.line + 1, !has_literal_quotes(header));
  while (!reader.at_end()) {
    TableRow row{.line = reader.line()};
    Fields fields = reader.next_record();
    // Joining tables repeats their header.
    if (fields.empty() || fields == header.names) continue;
    if (fields.size() > header.names.size()) {
      throw InputError(path.string(), ", line ", row.line, ": has ", fields.size(),
                       " fields, but the header names ", header.names.size(),
                       ". Put quotes around a text that holds ",
                       header.separator == '\t' ? "a tab" : concat('"', header.separator, '"'),
                       ", or give every column a name.");
    }
    fields.resize(header.names.size());
    row.cells = std::move(fields);
    take(header.names, std::move(row));
  }
}

}  // namespace

void each_csv_row(const fs::path& path, std::string_view text, const ColumnNames& known,
                  const TakeRow& take) {
  const std::optional<CsvHeader> header = find_header(path, text, known);
  if (!header) return;
  if (header->known == 0)
    refuse_missing_column(concat(path.string(), ", line ", header->line), known, header->names);
  each_row_below(path, *header, take);
}

}  // namespace halftune
