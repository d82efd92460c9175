#include "data/arrow_reader.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/io/compressed.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/compression.h>
#include <arrow/util/utf8.h>
#include <lzma.h>
#include <parquet/arrow/reader.h>

#include <array>
#include <cmath>

namespace halftune {
namespace {

using arrow::Status;

std::shared_ptr<arrow::io::BufferReader> input_of(std::string_view bytes) {
  return std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(bytes));
}

// The one packing that Arrow lacks.
Status unpack_xz(std::string_view bytes, std::size_t limit, std::string& unpacked) {
  lzma_stream stream{};
  const std::unique_ptr<lzma_stream, decltype(&lzma_end)> ender(&stream, lzma_end);
  lzma_ret state = lzma_stream_decoder(&stream, limit, LZMA_CONCATENATED);
  stream.next_in = reinterpret_cast<const std::uint8_t*>(bytes.data());
  stream.avail_in = bytes.size();
  std::array<std::uint8_t, 1U << 16U> piece{};
  while (state == LZMA_OK && unpacked.size() <= limit) {
    stream.next_out = piece.data();
    stream.avail_out = piece.size();
    state = lzma_code(&stream, LZMA_FINISH);
    unpacked.append(reinterpret_cast<const char*>(piece.data()), piece.size() - stream.avail_out);
  }
  return state == LZMA_OK || state == LZMA_STREAM_END ? Status::OK() : Status::IOError("xz error ", state);
}

Status unpack_bytes(std::string_view bytes, Compression compression, std::size_t limit,
                    std::string& unpacked) {
  if (compression == Compression::xz) return unpack_xz(bytes, limit, unpacked);
  constexpr std::array codecs = {arrow::Compression::GZIP, arrow::Compression::ZSTD, arrow::Compression::BZ2,
                                 arrow::Compression::LZ4_FRAME};
  ARROW_ASSIGN_OR_RAISE(const auto codec,
                        arrow::util::Codec::Create(codecs.at(static_cast<std::size_t>(compression))));
  ARROW_ASSIGN_OR_RAISE(const auto stream,
                        arrow::io::CompressedInputStream::Make(codec.get(), input_of(bytes)));
  std::array<char, 1U << 16U> piece{};
  for (std::int64_t count = 1; count > 0 && unpacked.size() <= limit;) {
    ARROW_ASSIGN_OR_RAISE(count, stream->Read(std::ssize(piece), piece.data()));
    unpacked.append(piece.data(), static_cast<std::size_t>(count));
  }
  return Status::OK();
}

template <typename Array>
const Array& as(const arrow::Array& array) {
  return static_cast<const Array&>(array);
}

// Some writers store text as plain bytes. Other bytes, such as an image's, must never pass for text.
RecordJson value_of_bytes(std::string_view bytes) {
  return arrow::util::ValidateUTF8(bytes) ? RecordJson(bytes) : RecordJson{{"bytes", bytes.size()}};
}

RecordJson value_of_real(double value) { return std::isfinite(value) ? RecordJson(value) : RecordJson(); }

class JsonMaker {
 public:
  explicit JsonMaker(const RowTakers& take) : take_(take) {}

  Status take_batch(const arrow::RecordBatch& batch) const {
    // The getters trust offsets and UTF-8.
    ARROW_RETURN_NOT_OK(batch.ValidateFull());
    for (std::int64_t row = 0; row < batch.num_rows(); ++row) {
      RecordJson object = RecordJson::object();
      for (int column = 0; column < batch.num_columns(); ++column) {
        const std::string& name = batch.column_name(column);
        // pandas stores its own row labels.
        if (!name.starts_with("__index_level_")) object[name] = value_at(*batch.column(column), row);
      }
      take_.row(object);
    }
    return Status::OK();
  }

 private:
  template <typename List>
  RecordJson list_at(const List& lists, std::int64_t at) const {
    RecordJson list = RecordJson::array();
    for (std::int64_t item = 0; item < lists.value_length(at); ++item) {
      list.push_back(value_at(*lists.values(), lists.value_offset(at) + item));
    }
    return list;
  }

  // A column has every key that any of its objects has, and a null where one had none. A message that only
  // calls a tool has a null content of its own.
  RecordJson object_at(const arrow::StructArray& objects, std::int64_t at) const {
    RecordJson object = RecordJson::object();
    for (int field = 0; field < objects.num_fields(); ++field) {
      const std::string& name = objects.type()->field(field)->name();
      RecordJson value = value_at(*objects.field(field), at);
      if (!value.is_null() || name == "content" || name == "value") object[name] = std::move(value);
    }
    return object;
  }

  RecordJson map_at(const arrow::MapArray& maps, std::int64_t at) const {
    RecordJson object = RecordJson::object();
    for (std::int64_t item = maps.value_offset(at); item < maps.value_offset(at + 1); ++item) {
      const RecordJson key = value_at(*maps.keys(), item);
      object[key.is_string() ? key.get<std::string>() : key.dump()] = value_at(*maps.items(), item);
    }
    return object;
  }

  RecordJson extension_at(const arrow::ExtensionArray& array, std::int64_t at) const {
    RecordJson value = value_at(*array.storage(), at);
    if (array.extension_type()->extension_name() != "arrow.json" || !value.is_string()) return value;
    return take_.parse(value.get_ref<const std::string&>());
  }

  RecordJson value_at(const arrow::Array& array, std::int64_t at) const {
    using namespace arrow;
    if (array.IsNull(at)) return nullptr;
    switch (array.type_id()) {
      case Type::BOOL:
        return as<BooleanArray>(array).Value(at);
      case Type::FLOAT:
        return value_of_real(as<FloatArray>(array).Value(at));
      case Type::DOUBLE:
        return value_of_real(as<DoubleArray>(array).Value(at));
      case Type::STRING:
      case Type::BINARY:
        return value_of_bytes(as<BinaryArray>(array).GetView(at));
      case Type::LARGE_STRING:
      case Type::LARGE_BINARY:
        return value_of_bytes(as<LargeBinaryArray>(array).GetView(at));
      case Type::STRING_VIEW:
      case Type::BINARY_VIEW:
        return value_of_bytes(as<BinaryViewArray>(array).GetView(at));
      case Type::FIXED_SIZE_BINARY:
        return value_of_bytes(as<FixedSizeBinaryArray>(array).GetView(at));
      case Type::LIST:
        return list_at(as<ListArray>(array), at);
      case Type::LARGE_LIST:
        return list_at(as<LargeListArray>(array), at);
      case Type::LIST_VIEW:
        return list_at(as<ListViewArray>(array), at);
      case Type::LARGE_LIST_VIEW:
        return list_at(as<LargeListViewArray>(array), at);
      case Type::FIXED_SIZE_LIST:
        return list_at(as<FixedSizeListArray>(array), at);
      case Type::STRUCT:
        return object_at(as<StructArray>(array), at);
      case Type::MAP:
        return map_at(as<MapArray>(array), at);
      case Type::EXTENSION:
        return extension_at(as<ExtensionArray>(array), at);
      case Type::DICTIONARY:
        return value_at(*as<DictionaryArray>(array).dictionary(),
                        as<DictionaryArray>(array).GetValueIndex(at));
      default:
        break;
    }
    const auto scalar = array.GetScalar(at);
    if (!scalar.ok()) return nullptr;
    const std::string spelled = (*scalar)->ToString();
    return is_integer(array.type_id()) ? RecordJson::parse(spelled) : value_of_bytes(spelled);
  }

  const RowTakers& take_;
};

Status take_batches(arrow::RecordBatchReader& batches, const JsonMaker& maker) {
  while (true) {
    ARROW_ASSIGN_OR_RAISE(const auto batch, batches.Next());
    if (!batch) return Status::OK();
    ARROW_RETURN_NOT_OK(maker.take_batch(*batch));
  }
}

Status take_parquet(std::string_view bytes, const JsonMaker& maker) {
  parquet::ReaderProperties file_options;
  file_options.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties options(/*use_threads=*/false);
  options.set_batch_size(256);
  options.set_pre_buffer(false);
  options.set_arrow_extensions_enabled(true);
  parquet::arrow::FileReaderBuilder builder;
  ARROW_RETURN_NOT_OK(builder.Open(input_of(bytes), file_options));
  ARROW_ASSIGN_OR_RAISE(const auto file, builder.properties(options)->Build());
  ARROW_ASSIGN_OR_RAISE(const auto batches, file->GetRecordBatchReader());
  return take_batches(*batches, maker);
}

Status take_rows(std::string_view bytes, Columnar format, const JsonMaker& maker) {
  arrow::util::InitializeUTF8();
  if (format == Columnar::parquet) return take_parquet(bytes, maker);
  arrow::ipc::IpcReadOptions options;
  options.use_threads = false;
  if (format == Columnar::arrow_stream) {
    ARROW_ASSIGN_OR_RAISE(const auto batches,
                          arrow::ipc::RecordBatchStreamReader::Open(input_of(bytes), options));
    return take_batches(*batches, maker);
  }
  ARROW_ASSIGN_OR_RAISE(const auto file, arrow::ipc::RecordBatchFileReader::Open(input_of(bytes), options));
  for (int number = 0; number < file->num_record_batches(); ++number) {
    ARROW_ASSIGN_OR_RAISE(const auto batch, file->ReadRecordBatch(number));
    ARROW_RETURN_NOT_OK(maker.take_batch(*batch));
  }
  return Status::OK();
}

std::string problem_of(const Status& status) {
  return status.ok() ? "" : status.ToStringWithoutContextLines();
}

}  // namespace
}  // namespace halftune

const halftune::ArrowReader halftune_arrow_reader = {
    .unpack =
        [](std::string_view bytes, halftune::Compression compression, std::size_t limit,
           std::string& unpacked) {
          return halftune::problem_of(halftune::unpack_bytes(bytes, compression, limit, unpacked));
        },
    .each_row =
        [](std::string_view bytes, halftune::Columnar format, const halftune::RowTakers& take) {
          return halftune::problem_of(halftune::take_rows(bytes, format, halftune::JsonMaker(take)));
        }};
