#pragma once

#include <vector>

#include "data/record_fields.h"

// What shows that a record or a message must not train. Each function throws InputError.
namespace halftune {

// Takes the fields that can say not to train on something. A weight other than 0 or 1 joins `unused`.
bool take_training_marks(RecordFields& fields, std::vector<UnusedField>& unused);

// A reply trains whole or not at all.
void refuse_marked_parts(const RecordFields::Field& reply);

// Under one of the usual keys.
void refuse_named_media(const RecordFields& fields);

// In a field that nothing took. A document's address or title may end like an image's name.
void refuse_other_media(const RecordFields::Field& field, bool of_document);

}  // namespace halftune
