#include "results/kept_tries.h"

#include <algorithm>
#include <chrono>

#include "base/bounded_json.h"
#include "project/snapshot.h"

namespace halftune {
namespace {

using nlohmann::json;

json owner_json(const std::string& name, const std::string& run_id) {
  return {{"run", name}, {"run_id", run_id}};
}

bool is_owned_by(const json& record, const std::string& name, const std::string& run_id) {
  const std::string stated = record.value("run_id", "");
  return record.value("run", "") == name && (stated.empty() || run_id.empty() || stated == run_id);
}

json sampling_json(const PreviewSettings& preview) {
  const json all = to_snapshot({.preview = preview});
  json sampling;
  for (const char* name : {"negative_prompt", "sampler", "steps", "guidance", "seed", "width", "height",
                           "chat", "max_tokens", "temperature", "top_p"}) {
    const std::string key = concat("preview.", name);
    sampling[key] = all.at(key);
  }
  return sampling;
}

json optional_json(const std::optional<std::string>& text) { return text ? json(*text) : json(); }

std::optional<std::string> optional_text(const json& text) {
  return text.is_null() ? std::nullopt : std::optional(text.get<std::string>());
}

// A record names no file, so whatever it holds, only the try's own are shown or deleted.
KeptTry try_from(const json& record, const fs::path& file) {
  const auto kind = parse_choice<TryKind>(record.at("kind").get<std::string>());
  KeptTry tried{.kind = kind.value(), .record = file};
  record.at("made_at").get_to(tried.made_at);
  record.at("prompt").get_to(tried.prompt);
  record.at("system").get_to(tried.system);
  record.at("steps").get_to(tried.axes.steps);
  record.at("strengths").get_to(tried.axes.strengths);
  const std::size_t most = tried.kind == TryKind::grid ? most_grid_images : 1;
  if (tried.axes.size() == 0 || tried.axes.size() > most)
    throw InputError("It has the wrong number of images.");
  tried.preview = from_snapshot(record.at("settings")).preview;
  for (const json& turn : record.at("turns")) {
    PreviewEvent& one = tried.turns.emplace_back();
    one.step = tried.axes.steps.front();
    turn.at("prompt").get_to(one.prompt);
    one.text = optional_text(turn.at("text"));
    one.base_text = optional_text(turn.at("base_text"));
  }
  const auto if_there = [](const fs::path& image) { return fs::exists(image) ? image : fs::path(); };
  for (const fs::path& image : KeptTries::image_files(tried)) tried.images.push_back(if_there(image));
  if (tried.kind == TryKind::grid) tried.sheet = if_there(KeptTries::sheet_file(tried));
  return tried;
}

}  // namespace

void delete_file(const fs::path& file) {
  std::error_code failure;
  fs::remove(file, failure);
  if (failure) throw RunError(file.string(), ": cannot be deleted: ", failure.message(), ".");
}

std::vector<fs::path> KeptTry::files() const {
  std::vector<fs::path> all = KeptTries::image_files(*this);
  if (kind == TryKind::grid) all.push_back(KeptTries::sheet_file(*this));
  all.push_back(record);
  return all;
}

KeptTries::KeptTries(const OutputSettings& output, std::string run_id)
    : folder_(output.dir / "previews"), name_(output.name), run_id_(std::move(run_id)) {}

std::vector<KeptTry> KeptTries::all() const {
  std::vector<KeptTry> tries;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, absent)) {
    const fs::path& file = entry.path();
    const auto is_named = [&](const char* word) {
      return file.filename().string().starts_with(concat(name_, "-", word));
    };
    if (file.extension() != ".json" || !(is_named("try") || is_named("grid") || is_named("chat"))) continue;
    try {
      const json record = read_json(file);
      if (is_owned_by(record, name_, run_id_)) tries.push_back(try_from(record, file));
    } catch (const std::exception&) {
      continue;  // One such file must not hide the others.
    }
  }
  std::ranges::sort(tries, std::greater(), &KeptTry::made_at);
  return tries;
}

KeptTry KeptTries::begin(TryKind kind, const GridAxes& axes) const {
  const std::string stem =
      kind == TryKind::grid ? name_ + "-grid"
                            : concat(name_, kind == TryKind::chat ? "-chat-" : "-try-", axes.steps.front());
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  KeptTry tried{.kind = kind,
                .record = folder_ / (stem + ".json"),
                .made_at = std::chrono::duration_cast<std::chrono::milliseconds>(now).count()};
  tried.axes = axes;
  const auto is_taken = [](const fs::path& file) {
    std::error_code absent;
    return fs::exists(file, absent);
  };
  for (int number = 2; std::ranges::any_of(tried.files(), is_taken); ++number)
    tried.record = folder_ / concat(stem, "-", number, ".json");
  tried.images.resize(image_files(tried).size());
  return tried;
}

std::vector<fs::path> KeptTries::image_files(const KeptTry& tried) {
  if (tried.kind == TryKind::chat) return {};
  if (tried.kind == TryKind::image) return {sheet_file(tried)};
  std::vector<fs::path> files;
  files.reserve(tried.axes.size());
  for (std::size_t image = 0; image < tried.axes.size(); ++image) {
    files.push_back(tried.record.parent_path() / concat(tried.record.stem().string(), "-step",
                                                        tried.axes.step_of(image), "-x",
                                                        tried.axes.strength_of(image), ".png"));
  }
  return files;
}

fs::path KeptTries::sheet_file(const KeptTry& tried) {
  return fs::path(tried.record).replace_extension(".png");
}

void KeptTries::keep(const KeptTry& tried) const {
  json record = owner_json(name_, run_id_);
  record.update({{"kind", name_of(tried.kind)},
                 {"made_at", tried.made_at},
                 {"prompt", tried.prompt},
                 {"system", tried.system},
                 {"steps", tried.axes.steps},
                 {"strengths", tried.axes.strengths},
                 {"settings", sampling_json(tried.preview)},
                 {"turns", json::array()}});
  for (const PreviewEvent& turn : tried.turns) {
    record["turns"].push_back({{"prompt", turn.prompt},
                               {"text", optional_json(turn.text)},
                               {"base_text", optional_json(turn.base_text)}});
  }
  write_atomically(tried.record, json_line(record) + "\n");
}

void KeptTries::remove(const KeptTry& tried) { std::ranges::for_each(tried.files(), delete_file); }

std::int64_t KeptTries::pick() const try {
  const json record = json_if_present(pick_file());
  return is_owned_by(record, name_, run_id_) ? record.at("step").get<std::int64_t>() : 0;
} catch (const std::exception&) {
  return 0;
}

void KeptTries::set_pick(std::int64_t step) const {
  if (step == 0) return delete_file(pick_file());
  json record = owner_json(name_, run_id_);
  record["step"] = step;
  write_atomically(pick_file(), json_line(record) + "\n");
}

}  // namespace halftune
