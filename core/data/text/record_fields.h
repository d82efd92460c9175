#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/json_text.h"
#include "data/table.h"

namespace halftune {

// A filled field of a record or message that nothing took, and that is not known to be harmless.
struct UnusedField {
  std::string name;
  bool is_essential = false;  // The reply may depend on it.
  bool of_message = false;    // The chat template is given it.
};

// The ledger of an object's fields, under the names that column_key gives. The object must outlive it.
class RecordFields {
 public:
  struct Field {
    std::string name;
    const RecordJson* value = nullptr;

    bool is_filled() const;
    // A text, a number, or a list of parts such as {"type": "text", "text": "Hi"}. Throws InputError.
    std::string text() const;
    // A table can hold a list or an object only as JSON in a cell. Throws InputError.
    RecordJson parsed() const;
    // false or 0, also as a table's text.
    bool says_no() const;
    // true or 1, likewise.
    bool says_yes() const;
    // true or false, but no number.
    bool is_truth_value() const;
  };

  RecordFields(const RecordJson& object, const ColumnNames& ignored);

  // The first that is filled, or else the first that is there. Files that mix forms have empty columns.
  Field find(const ColumnNames& names) const;
  // The same, and it counts as used.
  Field take(const ColumnNames& names);

  // Those that are filled and not taken.
  std::vector<Field> rest() const;

  // For a message.
  std::string names() const;

 private:
  std::map<std::string, const RecordJson*> values_;
};

// As {"type": "text", "text": "Hi"} is, but not {"text": "Ann", "label": "person"}.
bool is_text_part(const RecordJson& part);

// Whether the name is one of those under which datasets keep ids, sources, scores and the like.
bool describes_record(std::string_view name);

// The texts anywhere inside a value.
std::vector<std::string_view> texts_within(const RecordJson& value);

// The numbers anywhere inside a value, also those that a table keeps as text.
std::vector<std::string> numbers_within(const RecordJson& value);

// More than a name or a title: a whole sentence, or many words.
bool is_passage(std::string_view text);

// More than a label: several words, or several texts.
bool is_prose(const std::vector<std::string_view>& texts);

// What shows that a record or a message must not train. Each function throws InputError.

// Takes the fields that can say not to train on something. A weight other than 0 or 1 joins `unused`.
bool take_training_marks(RecordFields& fields, std::vector<UnusedField>& unused);

// A reply trains whole or not at all.
void refuse_marked_parts(const RecordFields::Field& reply);

// Under one of the usual keys.
void refuse_named_media(const RecordFields& fields);

// In a field that nothing took. A document's address or title may end like an image's name.
void refuse_other_media(const RecordFields::Field& field, bool of_document);

}  // namespace halftune
