#include "project/schema.h"

#include <cstdlib>
#include <set>

#include "base/utf8.h"
#include "project/other_names.h"
#include "project/project.h"
#include "project/snapshot.h"
#include "project/validation.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

Settings plain_settings(const fs::path& folder = "/home/me/dog") {
  return {.model = {.path = folder / "model.safetensors"},
          .datasets = {{.path = folder / "photos"}},
          .output = {.dir = folder / "output"}};
}

// A valid value that is not the default, unless the key has no other.
SettingValue other_value(const Setting& setting) {
  const SettingValue usual = setting.default_value();
  const TextList& choices = setting.field.choices;
  switch (setting.field.kind) {
    case SettingKind::boolean:
      return !std::get<bool>(usual);
    case SettingKind::integer:
      return static_cast<std::int64_t>(setting.range->high);
    case SettingKind::real:
      return setting.range->high / 3;
    case SettingKind::text:
      return setting.key == "dataset.encoding" ? "gbk" : "cpu";
    case SettingKind::path:
      return "/elsewhere/" + setting.key;
    case SettingKind::choice:
      return usual == SettingValue(choices.front()) ? choices.back() : choices.front();
    case SettingKind::text_list:
    case SettingKind::targets:
      return TextList{"to_q", std::string(90, 'x')};
    case SettingKind::overrides:
      return TextTable{{"unet", "bf16"}, {"unet.mid_block", "fp32"}};
  }
  return {};
}

Settings with_other_value(const Setting& setting) {
  Settings settings = plain_settings();
  assign(settings, setting, other_value(setting));
  return settings;
}

void expect_text_loads_back(const Settings& settings, const ScratchFolder& folder) {
  const std::string text = project_text(settings, folder.path());
  EXPECT_EQ(to_snapshot(load_project(folder.write("project.toml", text)).settings), to_snapshot(settings))
      << text;
}

TEST(Schema, RowsAreCompleteAndGroupedByTable) {
  const TextList tables = setting_tables();
  EXPECT_EQ(std::set(tables.begin(), tables.end()).size(), tables.size());
  for (const Setting& setting : schema()) {
    SCOPED_TRACE(setting.key);
    const SettingKind kind = setting.field.kind;
    EXPECT_EQ(find_setting(setting.key), &setting);
    EXPECT_FALSE(setting.label.empty());
    EXPECT_TRUE(setting.help.ends_with('.'));
    EXPECT_EQ(setting.range.has_value(), kind == SettingKind::integer || kind == SettingKind::real);
  }
  EXPECT_NO_THROW(validate(plain_settings()));
}

TEST(Schema, EachHelpLineIsASentenceAndANumbersHasATypicalValue) {
  for (const Setting& setting : schema()) {
    EXPECT_THAT(setting.help, Not(testing::ContainsRegex("^(How|Whether|What|Which|Where|Of) ")));
    if (setting.range) {
      EXPECT_THAT(setting.help, testing::ContainsRegex("[0-9]"));
    }
  }
}

TEST(Schema, OtherTrainersNamesBelongToKeys) {
  for (const std::string& key : keys_with_other_names()) EXPECT_NE(find_setting(key), nullptr) << key;
}

TEST(Schema, EachRowHasAFieldOfItsOwn) {
  for (const Setting& setting : schema()) {
    if (other_value(setting) == setting.default_value()) continue;
    const auto changes = compare_settings(plain_settings(), with_other_value(setting));
    ASSERT_EQ(changes.size(), 1) << setting.key;
    EXPECT_EQ(changes[0].key, setting.numbered_key(0));
  }
}

TEST(Schema, OnlyWhatNamesOrShapesARunIsFixedOnResume) {
  TextList fixed;
  for (const Setting& setting : schema()) {
    if (!setting.may_change_on_resume) fixed.push_back(setting.key);
  }
  EXPECT_THAT(
      fixed,
      ElementsAre("format", "task", "model.variant", "model.prediction", "model.zero_terminal_snr",
                  "model.clip_skip", "model.chat_template", "adapter.kind", "adapter.factor", "adapter.rank",
                  "adapter.alpha", "adapter.scale", "adapter.targets", "adapter.text_encoder",
                  "adapter.conv_rank", "adapter.conv_alpha", "embedding.token", "embedding.start_word",
                  "embedding.vectors", "train.batch_size", "train.accumulation", "train.optimizer",
                  "train.min_snr_gamma", "train.loss", "train.huber_c", "train.huber_schedule",
                  "train.noise_offset", "train.timestep_sampling", "train.timestep_shift",
                  "train.min_timestep", "train.max_timestep", "train.resolution", "train.buckets",
                  "train.dpo_beta", "train.pack", "train.seed", "validation.share", "validation.timesteps",
                  "output.name"));
}

TEST(Values, OnlyWellFormedUtf8Counts) {
  EXPECT_TRUE(is_utf8("aé犬🐕"));
  for (const char* bytes :
       {"\x80", "\xE9", "\xE9tait", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xFF"}) {
    EXPECT_FALSE(is_utf8(bytes));
  }
}

TEST(Snapshot, IsFlatAndKeepsEveryValue) {
  const nlohmann::json snapshot = to_snapshot(plain_settings());
  EXPECT_EQ(snapshot.size(), schema().size());
  EXPECT_EQ(snapshot.at("dataset.0.path"), "/home/me/dog/photos");
  EXPECT_EQ(snapshot.at("adapter.targets"), "default");
  EXPECT_TRUE(snapshot.at("train.steps").is_null());
  for (const Setting& setting : schema()) {
    const Settings settings = with_other_value(setting);
    const Settings restored = from_snapshot(nlohmann::json::parse(to_snapshot(settings).dump()));
    EXPECT_THAT(compare_settings(settings, restored), IsEmpty()) << setting.key;
  }
}

TEST(Snapshot, KeepsAPathThatIsNotUtf8) {
  const Settings settings = plain_settings("/caf\xE9");
  EXPECT_EQ(from_snapshot(nlohmann::json::parse(to_snapshot(settings).dump())).model.path,
            settings.model.path);
}

TEST(Snapshot, OldOnesStayReadableAndDamagedOnesAreRefused) {
  const Settings settings = from_snapshot({{"adapter.rank", 4}, {"train.retired", true}});
  EXPECT_THAT(compare_settings({}, settings), ElementsAre(FieldsAre("adapter.rank", "16", "4", false)));
  EXPECT_THAT([] { from_snapshot({{"adapter.rank", "four"}}); }, refuses_with("adapter.rank"));
  EXPECT_THAT([] { from_snapshot({{"preview.prompts", {1, 2}}}); }, refuses_with("preview.prompts"));
  EXPECT_THAT([] { from_snapshot(7); }, refuses_with("damaged"));
}

TEST(CompareSettings, DatasetsMayComeAndGo) {
  Settings more = plain_settings();
  more.datasets.push_back({.path = "/cats", .trigger = "sks"});
  more.train.steps = 10;
  EXPECT_THAT(compare_settings(plain_settings(), more),
              ElementsAre(FieldsAre("dataset.1.path", "(none)", "\"/cats\"", true),
                          FieldsAre("dataset.1.trigger", "(none)", "\"sks\"", true),
                          FieldsAre("train.steps", "\"auto\"", "10", true)));
  EXPECT_EQ(compare_settings(more, plain_settings()).at(0).after, "(none)");
}

TEST(ProjectText, LoadsBackWhicheverKeyDiffers) {
  const ScratchFolder folder;
  for (const Setting& setting : schema()) expect_text_loads_back(with_other_value(setting), folder);
}

TEST(ProjectText, LoadsBackWhateverCharactersItHolds) {
  const ScratchFolder folder;
  for (const char* odd : {"it's \"so\" # [x]", R"(a\b\\t\u0041\)", "tab\tline\nend\r\x01\x7f",
                          "é犬🐕\u2028\u0085\uFEFF", "auto", "~", "~/x", " padded ", "'''\"\"\""}) {
    Settings settings = plain_settings(folder.path());
    settings.model.vae = folder / odd;
    settings.datasets.push_back({.path = fs::path("/far") / odd, .trigger = odd});
    settings.preview.prompts = {odd, ""};
    settings.preview.negative_prompt = odd;
    expect_text_loads_back(settings, folder);
  }
  EXPECT_THAT([&] { project_text(plain_settings("/caf\xE9"), folder.path()); }, refuses_with("not UTF-8"));
}

TEST(ProjectText, NearPathsAreRelative) {
  Settings settings = plain_settings();
  settings.model.path = "/home/me/models/xl";
  settings.model.vae = "/mnt/vae";
  settings.output.dir = "output";
  const std::string text = project_text(settings, "/home/me/dog/");
  for (const char* path : {"\"../models/xl\"", "\"/mnt/vae\"", "\"photos\"", "\"output\""}) {
    EXPECT_THAT(text, HasSubstr(path));
  }
  EXPECT_THAT(text, Not(HasSubstr("/home")));
}

TEST(ProjectText, AdvancedKeysAreCommentedOutAtTheirDefaults) {
  const ScratchFolder folder;
  const Settings settings = plain_settings(folder.path());
  std::string text = project_text(settings, folder.path());
  for (const Setting& setting : schema()) {
    Settings of_its_task = settings;
    if (!setting.tasks.empty()) of_its_task.task = setting.tasks.back();
    const std::string own = project_text(of_its_task, folder.path(), setting.only_for.value_or(Medium::text));
    EXPECT_THAT(own, HasSubstr(concat(setting.basic ? "\n" : "\n# ", setting.name(), " = ")));
    EXPECT_EQ(text.find(setting.help) != std::string::npos,
              setting.applies_to(Medium::images, TaskKind::lora))
        << setting.key;
  }
  for (const Setting& setting : schema()) {
    text = replace_all(text, "\n# " + setting.name() + " = ", "\n" + setting.name() + " = ");
  }
  EXPECT_THAT(compare_settings(settings, load_project(folder.write("project.toml", text)).settings),
              IsEmpty());
}

TEST(ProjectText, HoldsOnlyTheTablesOfItsTask) {
  Settings settings = plain_settings();
  settings.task = TaskKind::embedding;
  const std::string text = project_text(settings, "/home/me/dog");
  EXPECT_THAT(text, HasSubstr("\n[embedding]\n"));
  EXPECT_THAT(text, Not(HasSubstr("[controlnet]")));
  EXPECT_THAT(text, Not(HasSubstr("rank = ")));
}

TEST(ProjectText, IgnoresTheLocale) {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  const ScratchFolder folder;
  const std::locale usual = std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  EXPECT_NO_THROW(expect_text_loads_back(with_other_value(*find_setting("train.clip_norm")), folder));
  std::locale::global(usual);
}

TEST(SettingsPage, IsUpToDate) {
  constexpr std::string_view marker_end = "-->\n\n";
  const fs::path file = source_path("docs/settings.md");
  const std::string page = read_file(file);
  ASSERT_THAT(page, HasSubstr(marker_end));
  const std::string fresh = page.substr(0, page.find(marker_end) + marker_end.size()) + settings_reference();
  if (std::getenv("HALFTUNE_UPDATE_DOCS") != nullptr) return write_atomically(file, fresh);
  EXPECT_EQ(page, fresh) << "Run this test with HALFTUNE_UPDATE_DOCS=1 to rewrite the page.";
}

}  // namespace
}  // namespace halftune
