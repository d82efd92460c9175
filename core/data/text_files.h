#pragma once

#include <string>
#include <vector>

#include "data/corpus.h"

// Which files of a source hold text, and of what sort.
namespace halftune {

enum class TextFileKind { document, json, csv, columnar, other };

// By its name, under any compression.
TextFileKind text_file_kind(const fs::path& path);

// Those to train on, without their hashes. Throws InputError if there are none.
std::vector<CorpusFile> list_text_files(const TextSource& source, std::vector<std::string>& warnings);

}  // namespace halftune
