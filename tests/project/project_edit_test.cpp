#include "base/seeds.h"
#include "base/text_encoding.h"
#include "project/assignment.h"
#include "project/project.h"
#include "project/snapshot.h"
#include "project/validation.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

constexpr const char* edited_folder = "/home/me/dog";
constexpr const char* edited_file = "/home/me/dog/project.toml";
constexpr const char* dotted_start = "model.path = 'm'\ndataset.path = 'a'\n";

Settings settings_in(std::string_view text, const TextList& arguments = {}) {
  return read_project(text, edited_file, arguments).settings;
}

std::string edited(const std::string& text, const TextList& arguments) {
  return edited_project_text(text, settings_in(text, arguments), edited_file);
}

// What follows the required keys.
std::string edited_rest(const std::string& rest, const TextList& arguments) {
  return replace_all(edited(dotted_start + rest, arguments), dotted_start, "");
}

// Each letter is the path of a dataset.
std::string with_datasets(const std::string& text, std::string_view letters) {
  Settings settings = settings_in(text);
  const auto earlier = std::exchange(settings.datasets, {});
  for (const char letter : letters) {
    const fs::path path = fs::path(edited_folder) / std::string(1, letter);
    const auto found = std::ranges::find(earlier, path, &DatasetSettings::path);
    settings.datasets.push_back(found == earlier.end() ? DatasetSettings{path} : *found);
  }
  return edited_project_text(text, settings, edited_file);
}

TEST(ProjectEdit, ChangesOnlyTheValueAndKeepsACommentsColumn) {
  EXPECT_EQ(
      edited_rest("# Mine\n[ train ]\n\nseed=0x10 # é\n  learning_rate = 1E-4\nsteps = 1_000     # long",
                  {"train.seed=7", "train.steps=20"}),
      "# Mine\n[ train ]\n\nseed=7 # é\n  learning_rate = 1E-4\nsteps = 20        # long");
  EXPECT_EQ(edited_rest("preview = { negative_prompt = '日本語', seed = 1 }\n", {"preview.seed=2"}),
            "preview = { negative_prompt = '日本語', seed = 2 }\n");
  EXPECT_EQ(
      edited_rest("preview.negative_prompt = \"\"\"a\n# b\n\"\"\"\" # c\n", {"preview.negative_prompt=d"}),
      "preview.negative_prompt = \"d\" # c\n");
}

TEST(ProjectEdit, AFileFromAChatIsReadAsItWasMeantAndBecomesValid) {
  const auto text = [](std::string_view fence, std::string_view values) {
    return concat(fence, "```toml\n", dotted_start, "task = 'LoRA'\n[train]\nlearning_rate = '1e-4'\n",
                  values, fence, "```\n");
  };
  const std::string pasted = text("", "steps\u00A0= “100” # “long”\n[adapter]\ntext_encoder = 'True'\n");
  const TextList meant = {"train.learning_rate=1e-4", "train.steps=100", "adapter.text_encoder=true"};
  EXPECT_THAT(compare_settings(settings_in(pasted), settings_in(dotted_start, meant)), testing::IsEmpty());
  EXPECT_EQ(edited(pasted, {}), pasted);
  EXPECT_EQ(edited(pasted, {"train.steps=20000"}),
            text("# ", "steps = 20000 # “long”\n[adapter]\ntext_encoder = 'True'\n"));
}

TEST(ProjectEdit, ANewKeyJoinsItsTableHoweverThatIsWritten) {
  const TextList steps = {"train.steps=5"};
  EXPECT_EQ(edited_rest("", steps), "\n[train]\nsteps = 5\n");
  EXPECT_EQ(edited_rest("[train]\n  seed = 1\n\n# Next\n[output]\n", steps),
            "[train]\n  seed = 1\n  steps = 5\n\n# Next\n[output]\n");
  EXPECT_EQ(edited_rest("train.seed = 1\ntask = 'lora'\n", steps),
            "train.seed = 1\ntrain.steps = 5\ntask = 'lora'\n");
  EXPECT_EQ(edited_rest("train = {seed = 1}\n", steps), "train = {seed = 1, steps = 5}\n");
  EXPECT_EQ(edited_rest("train = {}\n", steps), "train = { steps = 5 }\n");
}

TEST(ProjectEdit, ANewKeyReplacesItsCommentedDefaultButNotANote) {
  const std::string fresh = project_text(settings_in(dotted_start), edited_folder);
  const TextList changes = {"train.warmup_steps=100", "train.epochs=3", "model.vae=v", "preview.steps=8"};
  EXPECT_EQ(edited(fresh, changes), project_text(settings_in(dotted_start, changes), edited_folder));
  EXPECT_EQ(edited_rest("[train]\n# seed = 421 # the best so far\n", {"train.seed=1"}),
            "[train]\nseed = 1\n# seed = 421 # the best so far\n");
}

TEST(ProjectEdit, AnUnsetKeyKeepsItsLine) {
  EXPECT_EQ(edited_rest("model.vae = 'v'\n[train]\nsteps = 5 # why\n", {"train.epochs=2", "model.vae="}),
            "model.vae = \"\"\n[train]\nsteps = \"auto\" # why\nepochs = 2\n");
}

TEST(ProjectEdit, ListItemsKeepTheirSpellingAndComments) {
  const std::string text =
      "preview.prompts = [ # all\n  'a', # one\n  # 'off',\n  'b', # two\n  'c' # three\n]\n";
  EXPECT_EQ(edited_rest(text, {"preview.prompts=['a', 'c', 'd']"}),
            "preview.prompts = [ # all\n  'a', # one\n  # 'off',\n  'c', # three\n  \"d\"\n]\n");
  EXPECT_EQ(
      edited_rest(text, {"preview.prompts=['c', 'x', 'a', 'b']"}),
      "preview.prompts = [ # all\n  'c', # three\n  \"x\",\n  'a', # one\n  # 'off',\n  'b' # two\n]\n");
  EXPECT_EQ(edited_rest("preview.prompts = ['a', 'b']\n", {"preview.prompts=['b']"}),
            "preview.prompts = ['b']\n");
  EXPECT_EQ(edited_rest("adapter.targets = [\n  # 'to_k',\n  'to_q',\n] # few\n", {"adapter.targets=all"}),
            "# 'to_k',\nadapter.targets = \"all\" # few\n");
  const std::string long_prompt = quoted_text(std::string(90, 'x'));
  EXPECT_EQ(edited_rest("preview.prompts = ['a']\n", {"preview.prompts=['a', " + long_prompt + "]"}),
            "preview.prompts = [\n  'a',\n  " + long_prompt + ",\n]\n");
}

TEST(ProjectEdit, OverridesChangeOneByOne) {
  const std::string text = "[precision.overrides]\nvae = 'fp32' # NaN\nunet.conv_in = 'fp32' # too\n";
  EXPECT_EQ(edited_rest(text, {"precision.overrides.vae=auto", "precision.base=bf16"}),
            "[precision.overrides]\nunet.conv_in = 'fp32' # too\n\n[precision]\nbase = \"bf16\"\n");
  EXPECT_EQ(edited_rest(text, {"precision.overrides.unet=bf16"}),
            "[precision.overrides]\nvae = 'fp32' # NaN\n\"unet.conv_in\" = 'fp32' # too\nunet = \"bf16\"\n");
  EXPECT_EQ(
      edited_rest("precision.overrides = { vae = 'fp32', unet = 'bf16' }\n", {"precision.overrides.vae="}),
      "precision.overrides = { unet = 'bf16' }\n");
}

TEST(ProjectEdit, DatasetsComeAndGoWithTheirComments) {
  const std::string top = "model.path = 'm'\n";
  const std::string first = "\n# First\n[[dataset]]\npath = 'a' # one\n";
  const std::string second = "\n# Second\n[[dataset]]\npath = 'b'\n# trigger = ''\n";
  const std::string rest = "\n# Training\n[train]\n";
  const std::string added = "\n[[dataset]]\npath = \"c\"\n";
  const std::string text = top + first + second + rest;
  EXPECT_EQ(with_datasets(text, "a"), top + first + rest);
  EXPECT_EQ(with_datasets(text, "b"), top + second + rest);
  EXPECT_EQ(with_datasets(text, "ba"), top + second + first + rest);
  EXPECT_EQ(with_datasets(text, "cab"), top + added + first + second + rest);
  EXPECT_EQ(with_datasets(text, "acb"), top + first + added + second + rest);
  EXPECT_EQ(with_datasets(text, "abc"), top + first + second + added + rest);
  EXPECT_EQ(with_datasets(text, "cb"), replace_all(text, "'a'", "\"c\""));
}

TEST(ProjectEdit, ASingleDatasetBecomesRepeatable) {
  const std::string top = "model.path = 'm'\n";
  const std::string both = "[[dataset]]\npath = 'a' # one\n\n[[dataset]]\npath = \"b\"\n";
  EXPECT_EQ(with_datasets(top + "[dataset]\npath = 'a' # one\n", "ab"), top + both);
  EXPECT_EQ(with_datasets(top + "dataset.path = 'a' # one\n", "ab"), top + "\n" + both);
  EXPECT_EQ(with_datasets(top + "dataset = { path = 'a' }\n", "ab"),
            top + "dataset = [{ path = 'a' }, { path = \"b\" }]\n");
}

TEST(ProjectEdit, KeepsTheEncodingAndEachLineEnd) {
  const std::string start = "model.path = 'm'\r\ndataset.path = 'a'\n[train]\r\n";
  const TextList steps = {"train.steps=5"};
  EXPECT_EQ(edited("\xEF\xBB\xBF" + start, steps), "\xEF\xBB\xBF" + start + "steps = 5\r\n");
  EXPECT_EQ(edited("# café €\r" + start, steps), "# café €\r" + start + "steps = 5\r\n");

  const auto utf16 = [](const std::string& ascii) {
    std::string bytes("\xFF\xFE#\0\x3D\xD8\x15\xDC\n\0", 10);
    for (const char letter : ascii) bytes += {letter, '\0'};
    return bytes;
  };
  EXPECT_EQ(edited(utf16(start), steps), utf16(start + "steps = 5\r\n"));
}

TEST(ProjectEdit, RefusesWhatWouldNotLoad) {
  Settings settings = settings_in(dotted_start);
  EXPECT_THAT([&] { edited_project_text("[model", settings, edited_file); }, refuses_with("line 1"));
  settings.adapter.rank = 0;
  EXPECT_THAT([&] { edited_project_text(dotted_start, settings, edited_file); },
              refuses_with("adapter.rank"));
}

// No edit may lose a comment that says "stays".
TextList differently_written_projects() {
  return {project_text(settings_in(dotted_start), edited_folder),
          read_file(source_path("resources/demo/project.toml")),
          R"(# stays
"model".'path' = 'm\n' # stays
dataset . path = "a"
dataset.exclude = ['a', # about a
  'b']
precision.overrides.unet.conv_in = 'fp32'
train."st\u0065ps" = 1e3 # stays
adapter.targets = [
  # stays
  'a'
  , 'b'
]
[precision.overrides.vae]
decoder = 'fp32')",
          R"(model = {path='m'} # stays
dataset = [ # stays
  { path = 'a', exclude = [
    "a]", # about it
  ] },
  # stays
  {trigger="}#,", path='b'}]
precision = { overrides = { unet = { conv_in = 'fp32' } }, base = 'bf16' }
train = {}
preview = { prompts = 'auto', negative_prompt = '''
[train]
# seed = 42
''''' } # stays
)",
          "\xEF\xBB\xBF" + replace_all(R"([precision.overrides.unet] # about it
conv_in = 'fp32'
[[dataset]]
path = 'a'
[model] # stays
	path = 'm'
[[ dataset ]]
	path = 'b'
	trigger = """
# exclude = []
"""

# stays

[precision]
[preview]
negative_prompt = """\
# steps = 20
\""""
prompts = [ # stays
]
[[dataset]]
path = 'a'
)",
                                       "\n", "\r\n"),
          R"([dataset]
path = 'a'
[precision]
overrides.unet = 'fp32'
overrides.vae = {}
[model]
path = 'm'
# stays)"};
}

SettingValue random_value(const Setting& setting, Random& random) {
  const auto pick = [&](const TextList& texts) { return texts[random.below(texts.size())]; };
  const TextList words = {"a", "b", "c", "é\"#", "x\ny", "], '", std::string(70, 'z')};
  if (setting.optional() && random.below(4) == 0) return Unset{};
  switch (setting.field.kind) {
    case SettingKind::boolean:
      return random.below(2) == 0;
    case SettingKind::integer:
      return static_cast<std::int64_t>(random.below(2) == 0 ? setting.range->low : setting.range->high);
    case SettingKind::real:
      return setting.range->high / static_cast<double>(1 + random.below(7));
    case SettingKind::text:
      if (setting.key == "dataset.encoding") return pick({"gbk", "windows-1251"});
      return setting.rule ? pick({"cpu", "cuda"}) : pick(words);
    case SettingKind::path:
      return pick({"/home/me/dog/", "/home/me/", "/far/a\\b/"}) + pick(words);
    case SettingKind::choice:
      return pick(setting.field.choices);
    case SettingKind::targets:
      if (random.below(3) == 0) return pick(setting.field.choices);
      [[fallthrough]];
    case SettingKind::text_list: {
      TextList list(1 + random.below(4));
      for (std::string& item : list) item = pick(words);
      return list;
    }
    case SettingKind::overrides:
      break;
  }
  TextTable table;
  for (const char* module : {"unet", "unet.conv_in", "vae", "vae.decoder"}) {
    if (random.below(2) == 0) table[module] = pick(setting.field.choices);
  }
  return table;
}

void edit_at_random(Settings& settings, Random& random) {
  auto& datasets = settings.datasets;
  const auto place = [&](std::size_t count) {
    return datasets.begin() + static_cast<std::ptrdiff_t>(random.below(count));
  };
  if (random.below(6) == 0) datasets.insert(place(datasets.size() + 1), {concat("/new/", random.below(9))});
  if (random.below(6) == 0 && datasets.size() > 1) datasets.erase(place(datasets.size()));
  if (random.below(6) == 0) random.shuffle(datasets);
  for (const Setting& setting : schema()) {
    const bool has_parts = setting.field.kind >= SettingKind::text_list;
    if (random.below(has_parts ? 2 : 12) != 0) continue;
    assign(settings, setting, random_value(setting, random), random.below(datasets.size()));
    if (!setting.excludes.empty()) assign(settings, *find_setting(setting.excludes), Unset{});
  }
}

TEST(ProjectEdit, RandomEditsLoadBackAndKeepTheComments) {
  const auto lasting_comments = [](const std::string& text) {
    return split(replace_all(text, "# stays", "\1"), '\1').size();
  };
  Random random(7 + GTEST_FLAG_GET(random_seed));  // --gtest_random_seed tries other edits.
  for (const std::string& original : differently_written_projects()) {
    for (int trial = 0; trial < 25; ++trial) {
      std::string text = original;
      Settings settings = settings_in(text);
      for (int round = 0; round < 4; ++round) {
        SCOPED_TRACE(text);
        edit_at_random(settings, random);
        ASSERT_NO_THROW(text = edited_project_text(text, settings, edited_file));
        ASSERT_EQ(to_snapshot(settings_in(text)), to_snapshot(settings)) << text;
        ASSERT_EQ(lasting_comments(text), lasting_comments(original)) << text;
        ASSERT_EQ(replace_all(decode_text(text), "\n", original.ends_with("\r\n") ? "\r\n" : "\n"),
                  replace_all(text, "\xEF\xBB\xBF", ""));
      }
    }
  }
}

class SavedProject : public testing::Test {
 protected:
  void open(const std::string& text) {
    project = load_project(folder.write("project.toml", text));
    before = project.settings;
  }
  Settings save(const TextList& arguments) {
    for (const std::string& argument : arguments)
      apply_set_argument(project.settings, argument, folder.path());
    return save_changes(project, before);
  }

  ScratchFolder folder;
  Project project;
  Settings before;
};

TEST_F(SavedProject, KeepsEditsMadeElsewhere) {
  const std::string start = dotted_start;
  open(start + "dataset.exclude = ['x', 'y']\n");
  folder.write("project.toml",
               start +
                   "dataset.exclude = ['x', 'y', 'theirs']\n# New\nadapter.rank = 4\ntrain.seed = 1\n"
                   "train.epochs = 3\nprecision.overrides.vae = 'bf16'\n");
  const Settings saved = save(
      {"train.seed=2", "train.steps=9", "precision.overrides.unet=fp32", "dataset.exclude=['y', 'ours']"});
  EXPECT_EQ(read_file(project.file),
            start +
                "dataset.exclude = ['y', 'theirs', \"ours\"]\n# New\nadapter.rank = 4\ntrain.seed = 2\n"
                "train.epochs = \"auto\"\ntrain.steps = 9\nprecision.overrides.vae = 'bf16'\n"
                "precision.overrides.unet = \"fp32\"\n");
  EXPECT_EQ(to_snapshot(saved), to_snapshot(load_project(project.file).settings));
}

TEST_F(SavedProject, AnEditFollowsItsDatasetWhenOthersComeAndGo) {
  open("model.path = 'm'\ndataset = [{path = 'a'}, {path = 'b'}, {path = 'c'}]");
  folder.write("project.toml", "model.path = 'm'\ndataset = [{path = 'b'}, {path = 'c'}, {path = 'theirs'}]");
  project.settings.datasets.pop_back();
  save({"dataset.1.trigger=sks"});
  EXPECT_EQ(read_file(project.file),
            "model.path = 'm'\ndataset = [{path = 'b', trigger = \"sks\"}, {path = 'theirs'}]");
}

TEST_F(SavedProject, WritesNothingWhenNothingChanged) {
  open(dotted_start);
  fs::create_hard_link(project.file, folder / "same");
  save({"adapter.rank=16"});
  EXPECT_TRUE(fs::equivalent(project.file, folder / "same"));
}

TEST_F(SavedProject, KeepsALinkAndPermissions) {
  constexpr auto private_file = fs::perms::owner_read | fs::perms::owner_write;
  const fs::path real = folder.write("elsewhere/real.toml", dotted_start);
  fs::permissions(real, private_file);
  fs::create_symlink("elsewhere/real.toml", folder / "project.toml");
  project = load_project(folder.path());
  before = project.settings;
  save({"model.vae=v"});
  EXPECT_TRUE(fs::is_symlink(project.file));
  EXPECT_THAT(read_file(real), testing::HasSubstr("model.vae = \"v\""));
  EXPECT_EQ(fs::status(real).permissions(), private_file);
}

TEST_F(SavedProject, WritesAFileThatIsGoneAnew) {
  open(dotted_start);
  fs::remove(project.file);
  save({"adapter.rank=4"});
  EXPECT_EQ(to_snapshot(load_project(project.file).settings), to_snapshot(project.settings));
}

TEST_F(SavedProject, ARefusalLeavesTheFileAsItWas) {
  open(dotted_start);
  folder.write("project.toml", "half an edit");
  EXPECT_THAT([&] { save({"adapter.rank=4"}); }, refuses_with("line 1"));
  EXPECT_EQ(read_file(project.file), "half an edit");

  open(dotted_start);
  fs::permissions(project.file, fs::perms::owner_read);
  EXPECT_THAT([&] { save({"adapter.rank=4"}); },
              testing::ThrowsMessage<RunError>(testing::HasSubstr("read-only")));
  project.settings.preview.negative_prompt.assign(largest_project_file, 'x');
  EXPECT_THAT([&] { save({}); }, refuses_with("too large"));
  EXPECT_EQ(read_file(project.file), dotted_start);
}

}  // namespace
}  // namespace halftune
