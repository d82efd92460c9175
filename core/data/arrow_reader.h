#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "data/json_text.h"

// Apache Arrow is large and fetched apart, so only lib/halftune/arrow-reader.so links it.
namespace halftune {

enum class Compression { gzip, zstd, bzip2, lz4, xz };
enum class Columnar { parquet, arrow_file, arrow_stream };

struct RowTakers {
  std::function<RecordJson(std::string_view text)> parse;  // for a column of JSON
  std::function<void(const RecordJson& object)> row;
};

// Each returns why the bytes cannot be read, or nothing.
struct ArrowReader {
  // Stops once it has more than `limit` bytes.
  std::string (*unpack)(std::string_view bytes, Compression compression, std::size_t limit,
                        std::string& unpacked);
  // Lets what the takers throw pass.
  std::string (*each_row)(std::string_view bytes, Columnar format, const RowTakers& take);
};

}  // namespace halftune

extern "C" const halftune::ArrowReader halftune_arrow_reader;
