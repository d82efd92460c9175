#include <cctype>
#include <regex>

#include "base/bounded_json.h"
#include "families/flow/files/flow_files.h"
#include "formats/language_model.h"
#include "formats/tensor_file.h"
#include "formats/text_encoder_file.h"
#include "formats/vae_file.h"

namespace halftune::flow {
namespace {

// As in Companion::names.
std::string squeezed(const fs::path& name) {
  std::string letters = ascii_lower(name.string());
  std::erase_if(letters, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return letters;
}

// Of squeezed names. Only its precision, or a copy's number, may follow. Any other word may tell of a
// fine-tune.
std::regex usual_names(const Companion& wanted) {
  constexpr const char* precision =
      R"(((b|mx|nv)?fp?(4|8|16|32)|e4m3fn|e5m2|mixed|scaled|int8|convrot|(ud)?i?q\d[01k]?(x?[sml])?)*\d?)";
  return std::regex(concat("(", join(wanted.names, "|"), ")", precision));
}

std::vector<std::string> text_encoder_folders() { return {"textencoders", "textencoder", "clip"}; }

struct Search {
  const FamilySpec& family;
  const Companion& wanted;
  std::string part;  // its folder in a whole model
  std::string comfy_folder;
  std::vector<std::string> folders;  // squeezed
  std::function<bool(const fs::path&, const TensorFile&)> fits;

  std::string key() const { return "model." + part; }
  std::string remedy() const {
    return concat(family.title, " needs ", wanted.title, ". Get ",
                  fs::path(wanted.hub_id).filename().string(), " (", wanted.hub_id, ")");
  }
};

struct Found {
  fs::path path;
  std::optional<TensorFile> file;  // unset for a folder

  const TensorFile* header() const { return file ? &*file : nullptr; }
};

Found found_at(const fs::path& path) {
  if (fs::is_directory(path)) return {path};
  return {path, read_tensor_file(path)};
}

fs::path folder_of(const fs::path& file) { return fs::absolute(file).lexically_normal().parent_path(); }

// Those beside the transformer, and in the folders that ComfyUI, Forge and their like keep around it.
std::set<fs::path> files_near(const fs::path& transformer, const std::vector<std::string>& folders) {
  constexpr int levels = 3;
  std::set<fs::path> found;
  std::error_code unreadable;
  const auto add = [&](const fs::path& path) {
    const std::string extension = ascii_lower(path.extension().string());
    if (extension == ".safetensors" || extension == ".sft" || extension == ".gguf") found.insert(path);
  };
  fs::path folder = folder_of(transformer);
  for (const auto& entry : fs::directory_iterator(folder, unreadable)) add(entry.path());
  for (int level = 0; level <= levels; ++level, folder = folder.parent_path()) {
    for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
      if (std::ranges::count(folders, squeezed(entry.path().filename())) == 0) continue;
      constexpr auto options =
          fs::directory_options::follow_directory_symlink | fs::directory_options::skip_permission_denied;
      fs::recursive_directory_iterator inside(entry.path(), options, unreadable);
      for (; inside != fs::recursive_directory_iterator(); inside.increment(unreadable)) {
        if (inside.depth() >= 2) inside.disable_recursion_pending();
        add(inside->path());
      }
      // A nearer ComfyUI folder hides another's files.
      level = levels;
    }
  }
  return found;
}

// Other networks have the same shapes, so the usual file comes first, and then the most exact of its name.
Found find_companion(const Search& search, const fs::path& transformer, std::vector<std::string>& warnings) {
  const std::regex names = usual_names(search.wanted);
  std::vector<Found> usual;
  std::vector<Found> others;
  std::string fault;
  for (const fs::path& path : files_near(transformer, search.folders)) {
    const bool is_usual = std::regex_match(squeezed(path.stem()), names);
    // Any file may lie beside the transformer.
    if (!is_usual && path.parent_path() == folder_of(transformer)) continue;
    try {
      if (TensorFile file = read_tensor_file(path); search.fits(path, file))
        (is_usual ? usual : others).push_back({path, std::move(file)});
    } catch (const InputError& error) {
      if (is_usual) fault = error.what();
    }
  }
  if (!usual.empty()) {
    const std::string own = fs::path(search.wanted.hub_id).filename().string();
    return *std::ranges::max_element(usual, {}, [&](const Found& one) {
      return std::pair(one.path.filename() == own, fs::file_size(one.path));
    });
  }
  if (!fault.empty()) throw InputError(fault);
  if (others.size() == 1) {
    warnings.push_back(concat(others.front().path.string(), ": is taken for ", search.wanted.title,
                              " by its shapes alone. If it is another, set ", search.key(), "."));
    return others.front();
  }
  std::vector<std::string> paths(others.size());
  std::ranges::transform(others, paths.begin(), &Found::path);
  throw InputError(transformer.string(), ": holds only the transformer. ", search.remedy(),
                   ", and put it in ComfyUI's ", search.comfy_folder, " folder or set ", search.key(),
                   " to it.",
                   paths.empty() ? "" : concat(" Any of these may be it: ", first_few(paths), "."));
}

// A whole model's folder stands for its part.
Found companion_of(const Search& search, const ModelFiles& files, const fs::path& named,
                   std::vector<std::string>& warnings) {
  if (named.empty() && !files.file) {
    if (fs::exists(files.path / search.part)) return found_at(files.path / search.part);
    throw InputError(files.path.string(), ": has no ", search.part, " folder. ", search.remedy(),
                     ", and set ", search.key(), " to it.");
  }
  // ComfyUI can also save all three networks in one checkpoint.
  if (named.empty() && search.fits(files.path, *files.file)) return {files.path, files.file};
  if (named.empty()) return find_companion(search, files.path, warnings);
  if (!fs::exists(named)) throw InputError(search.key(), ": ", named.string(), " does not exist.");
  return found_at(fs::is_directory(named / search.part) ? named / search.part : named);
}

std::string describe(const TensorFile& file) {
  if (const std::optional<TextEncoderFacts> facts = text_encoder_facts(file))
    return concat("a text encoder of width ", facts->width, facts->has_vision ? " with" : " without",
                  " vision");
  return identify(file).description;
}

[[noreturn]] void refuse_companion(const Search& search, const fs::path& path, const std::string& what) {
  throw InputError(path.string(), ": is ", what, ". ", search.remedy(), ", and set ", search.key(),
                   " to it.");
}

}  // namespace

std::set<fs::path> possible_text_encoders(const fs::path& transformer) {
  return files_near(transformer, text_encoder_folders());
}

StoredComponent<LanguageConfig> open_text_companion(const FamilySpec& family, const ModelFiles& files,
                                                    const fs::path& named,
                                                    const TransformerConfig& transformer) {
  const TextEncoderNeed& need = family.flow->text_encoder;
  const auto fits = [&](const fs::path& path, const TensorFile& file) {
    const std::optional<TextEncoderFacts> facts = text_encoder_facts(file);
    // A file may have been stripped of its vision tower.
    const bool sees = facts && (facts->has_vision || squeezed(path.stem()).find("3vl") != std::string::npos);
    return facts && facts->width == transformer.text_width && sees == need.has_vision;
  };
  const Search search{family, need.file, "text_encoder", "text_encoders", text_encoder_folders(), fits};
  std::vector<std::string> warnings;
  const Found found = companion_of(search, files, named, warnings);
  const fs::path& path = found.path;
  if (found.file) {
    const TensorFile& file = *found.file;
    if (!fits(path, file)) refuse_companion(search, path, describe(file));
    // Where blocks are counted from the end, a first shard would give other states without an error.
    const TextEncoderFacts facts = text_encoder_facts(file).value();
    if (transformer.taps.front() < 0 && !facts.has_its_end && facts.blocks != need.blocks &&
        !is_transformers_model(path))
      refuse_companion(search, path, "only a part of a text encoder");
  } else if (!named.empty() &&
             json_if_present(path / "config.json").contains("vision_config") != need.has_vision) {
    refuse_companion(search, path, need.has_vision ? "a model without vision" : "a model with vision");
  }
  StoredComponent<LanguageConfig> stored = open_text_encoder(
      path, need.rope_theta(), std::ranges::max(transformer.taps), need.final_norm, found.header());
  if (stored.config.width != transformer.text_width)
    refuse_companion(search, path, concat("a text encoder of width ", stored.config.width));
  std::ranges::copy(warnings, std::back_inserter(stored.warnings));
  return stored;
}

StoredComponent<VaeConfig> open_vae_companion(const FamilySpec& family, const ModelFiles& files,
                                              const fs::path& named) {
  const VaeKind kind = family.flow->vae_kind;
  const auto fits = [&](const fs::path& path, const TensorFile& file) {
    return vae_kind(file.tensors) == kind && !is_lookalike(path, kind);
  };
  const Search search{family, family.flow->vae, "vae", "vae", {"vae", "vaes"}, fits};
  std::vector<std::string> warnings;
  const Found found = companion_of(search, files, named, warnings);
  const fs::path& path = found.path;
  if (found.file) {
    const TensorFile& file = *found.file;
    if (!fits(path, file))
      refuse_companion(search, path, vae_kind(file.tensors) ? "the VAE of another family" : describe(file));
  }
  StoredComponent<VaeConfig> stored = open_vae(path, standard_vae(VaeKind::kl).latent_scale, found.header());
  if (stored.config.kind != kind) refuse_companion(search, path, "the VAE of another family");
  std::ranges::copy(warnings, std::back_inserter(stored.warnings));
  return stored;
}

}  // namespace halftune::flow
