#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <functional>
#include <string_view>

#include "base/files.h"

// The JSON of datasets, in which NaN and Infinity count as null, a last comma is allowed, and a file may have
// comments. `path` is for messages. Each function throws InputError, and puts the file and
// line before any that `take` throws.
namespace halftune {

// Keeps the order of keys, in which a chat template writes them.
using RecordJson = nlohmann::ordered_json;

// Gets each object that is not empty, and the line on which it starts.
using TakeObject = std::function<void(std::int64_t line, const RecordJson& object)>;

// Objects on a line each, or of any shape, one after another or in a list, whatever the file is called. The
// list may be wrapped, as in {"data": [...]}. A bare list of messages is given as {"messages": [...]}.
void each_json_object(const fs::path& path, std::string_view text, const TakeObject& take);

// The object with which a text or its list starts. Empty if there is none; never throws.
RecordJson first_json_object(std::string_view text);

// Whether it is shaped as records are, whatever their keys: a list of objects, or one object or list after
// another. Never throws.
bool is_series_of_json(std::string_view text);

// JSON inside a cell. The error goes on from the cell's name.
RecordJson parse_json_cell(std::string_view text);

}  // namespace halftune
