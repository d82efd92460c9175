#include "history/event_rows.h"

#include <nlohmann/json.hpp>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "run/event_json.h"

namespace halftune {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(ExampleLoss) == 2 * sizeof(double),
              "Examples are stored as they lie in memory.");

constexpr const char* step_columns =
    "step, loss, scale, skipped, seconds, gradient_norm, learning_rate, on_accelerator, memory_allocated, "
    "memory_reserved, memory_peak, memory_total, examples, tokens, margin, win_rate, chosen_reward, "
    "rejected_reward";

Blob packed(const std::vector<ExampleLoss>& examples) {
  Blob blob{std::string(examples.size() * sizeof(ExampleLoss), '\0')};
  if (!examples.empty()) std::memcpy(blob.bytes.data(), examples.data(), blob.bytes.size());
  return blob;
}

std::vector<ExampleLoss> unpacked(const SQLite::Column& column) {
  const void* bytes = column.getBlob();
  std::vector<ExampleLoss> examples(static_cast<std::size_t>(column.getBytes()) / sizeof(ExampleLoss));
  if (!examples.empty()) std::memcpy(examples.data(), bytes, examples.size() * sizeof(ExampleLoss));
  return examples;
}

double real_or_nan(const SQLite::Column& column) {
  return column.isNull() ? std::numeric_limits<double>::quiet_NaN() : column.getDouble();
}

std::optional<Preference> preference_in(const SQLite::Statement& row) {
  if (row.isColumnNull("win_rate")) return std::nullopt;
  const auto real = [&](const char* name) { return real_or_nan(row.getColumn(name)); };
  return Preference{real("margin"), real("win_rate"), real("chosen_reward"), real("rejected_reward")};
}

}  // namespace

StepInserter::StepInserter(Database& database)
    : statement_(
          database.query(concat("INSERT OR REPLACE INTO steps (run, ", step_columns,
                                ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"))) {}

void StepInserter::insert(std::int64_t run, const StepEvent& event) {
  const MemoryUse& memory = event.memory;
  const Preference preference = event.preference.value_or(Preference{NAN, NAN, NAN, NAN});
  Database::rebind(statement_, run, event.step, event.loss, event.scale, event.skipped, event.seconds,
                   event.gradient_norm, event.learning_rate, memory.on_accelerator, memory.allocated,
                   memory.reserved, memory.peak, memory.total, packed(event.examples), event.tokens,
                   preference.margin, preference.win_rate, preference.chosen_reward,
                   preference.rejected_reward);
  statement_.exec();
}

void for_each_step(Database& database, std::int64_t run, const std::function<void(StepEvent)>& receive) {
  SQLite::Statement row =
      database.query(concat("SELECT ", step_columns, " FROM steps WHERE run = ? ORDER BY step"), run);
  while (row.executeStep()) {
    receive({.step = row.getColumn(0).getInt64(),
             .loss = real_or_nan(row.getColumn(1)),
             .scale = real_or_nan(row.getColumn(2)),
             .skipped = row.getColumn(3).getInt() != 0,
             .seconds = real_or_nan(row.getColumn(4)),
             .gradient_norm = real_or_nan(row.getColumn(5)),
             .learning_rate = real_or_nan(row.getColumn(6)),
             .memory = {.on_accelerator = row.getColumn(7).getInt() != 0,
                        .allocated = row.getColumn(8).getInt64(),
                        .reserved = row.getColumn(9).getInt64(),
                        .peak = row.getColumn(10).getInt64(),
                        .total = row.getColumn(11).getInt64()},
             .examples = unpacked(row.getColumn(12)),
             .tokens = row.getColumn(13).getInt64(),
             .preference = preference_in(row)});
  }
}

EncodedEvent encode_event(const Event& event) {
  const nlohmann::ordered_json json = event_json(event);
  EncodedEvent encoded{.kind = json.at("event").get<std::string>()};
  nlohmann::ordered_json::to_cbor(json, encoded.body.bytes);
  return encoded;
}

std::optional<Event> decode_event(const std::string& body) {
  try {
    return event_from_json(nlohmann::ordered_json::from_cbor(body));
  } catch (const nlohmann::json::exception&) {
    throw DamagedRow();
  }
}

}  // namespace halftune
