#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

#include "run/engine.h"

// Writing never throws: a closed pipe must not end a run.
namespace halftune {

// With control characters spelled out as JSON does, but for line feeds and tabs. Captions, file names and a
// model's words could otherwise command the terminal.
std::string printable(std::string_view text);

// For what a script may take, such as a path: exactly as it is, unless stdout is a terminal.
void print_result(const std::string& text, std::string_view ending = "\n");

// These print the printable form.
void print_line(const std::string& text);
void print_json(const nlohmann::ordered_json& value);
void print_warning(const std::string& message);
void print_error(const std::string& message);

// Relative to the working folder, if it lies inside.
std::string short_path(const fs::path& path);

// The same, in quotes if a shell needs them.
std::string path_to_type(const fs::path& path);

// "TITLE, v prediction (from its v_pred marker), 1024 px"
std::string model_line(const ModelSummary& model);
nlohmann::ordered_json model_json(const ModelSummary& model);

// The start of a text, with its line breaks and other control characters spelled out.
std::string one_line(const std::string& text);

// "1 image", "2 images"
std::string counted(std::int64_t count, const std::string& noun);

// "1.2 million"
std::string readable_count(std::int64_t count);

}  // namespace halftune
