#include "results/contact_sheet.h"
#include "results/kept_tries.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

using testing::ElementsAre;

TEST(GridAxes, TakeWhatPeopleTypeAndNameWhatIsWrong) {
  const std::vector<std::int64_t> saved{50, 100, 150};
  const auto axes = [&](const char* steps, const char* strengths, TaskKind task = TaskKind::lora) {
    return parse_grid_axes(steps, strengths, saved, task);
  };
  EXPECT_THAT(axes(" 150,50 , 150,", "").steps, ElementsAre(150, 50));
  EXPECT_THAT(axes("", "1 .5, -1").strengths, ElementsAre(1, 0.5, -1));
  EXPECT_EQ(axes("", "").size(), 9);
  EXPECT_THAT(axes("", "", TaskKind::embedding).strengths, ElementsAre(1));
  EXPECT_THAT([&] { axes("50,75", ""); },
              refuses_with("\"75\" is not a saved step. Choose among 50, 100, 150"));
  for (const char* strengths : {"0,8", "nan", "inf", "80%"})
    EXPECT_THAT([&] { axes("", strengths); }, refuses_with("with decimal points")) << strengths;
  EXPECT_THAT([&] { axes("", "-1", TaskKind::controlnet); }, refuses_with("from 0 to 4"));
}

TEST(GridAxes, TheUsualStepsAreSpreadAndEndWithTheLast) {
  std::vector<std::int64_t> saved;
  for (std::int64_t step = 10; step <= 200; step += 10) saved.push_back(step);
  EXPECT_THAT(usual_steps(saved), ElementsAre(20, 50, 70, 100, 120, 150, 170, 200));
  EXPECT_THAT(usual_steps({5}), ElementsAre(5));
}

Sheet grey_sheet(const std::string& title, Size size, std::size_t columns) {
  Sheet sheet{.title = title, .rows = {"Strength\n1"}, .image_size = size};
  sheet.columns.assign(columns, "Step 1");
  sheet.load = [](std::size_t, std::size_t, Size wanted) {
    return Image{wanted, std::vector<std::uint8_t>(3 * wanted.width * wanted.height, 128)};
  };
  return sheet;
}

TEST(ContactSheet, APromptIsTextWhateverItHolds) {
  const auto pixels = [](const std::string& title) {
    return contact_sheet(grey_sheet(title, {64, 64}, 1)).rgb;
  };
  EXPECT_NE(pixels("<b>dog</b>"), pixels("dog"));
  EXPECT_NE(pixels("&amp;"), pixels("&"));
  EXPECT_NE(pixels("<lora:dog:1> \xff"), pixels(""));
  EXPECT_LT(contact_sheet(grey_sheet(std::string(50'000, 'x'), {64, 64}, 1)).size.height, 500);
}

TEST(ContactSheet, AWideOneIsScaledDownForViewers) {
  const Size size = contact_sheet(grey_sheet("dog", {1024, 64}, 40)).size;
  EXPECT_GT(size.width, 12'000);
  EXPECT_LT(size.width, 13'000);
}

TEST(KeptTries, ComeBackForTheirOwnRunAloneAndADamagedOneHidesNoOther) {
  const ScratchFolder folder;
  const OutputSettings output{.dir = folder.path(), .name = "dog"};
  const KeptTries kept(output, "first");
  KeptTry grid = kept.begin(TryKind::grid, {{10, 20}, {0.5, 1}});
  grid.prompt = "a \"dog\"\n犬";
  grid.preview.seed = 123'456'789'012'345'678;
  grid.preview.guidance = 2.5;
  kept.keep(grid);
  write_atomically(KeptTries::image_files(grid).at(1), "an image");
  EXPECT_NE(kept.begin(TryKind::grid, grid.axes).record, grid.record);
  kept.set_pick(20);
  const std::string record = read_file(grid.record);
  folder.write("previews/dog-grid-7.json", record.substr(0, record.size() / 2));
  folder.write("previews/dog-try-8.json", "[]");
  folder.write("previews/dog-grid-9.json", replace_all(record, "[10,20]", "[]"));

  const std::vector<KeptTry> all = KeptTries(output, "first").all();
  ASSERT_EQ(all.size(), 1);
  EXPECT_EQ(all[0].prompt, grid.prompt);
  EXPECT_EQ(all[0].preview.seed, grid.preview.seed);
  EXPECT_EQ(all[0].preview.guidance, 2.5);
  EXPECT_THAT(all[0].images, ElementsAre("", folder / "previews/dog-grid-step10-x1.png", "", ""));
  EXPECT_EQ(KeptTries(output, "").pick(), 20);
  EXPECT_THAT(KeptTries(output, "second").all(), testing::IsEmpty());
  EXPECT_EQ(KeptTries(output, "second").pick(), 0);
  KeptTries::remove(all[0]);
  EXPECT_FALSE(fs::exists(all[0].images[1]) || fs::exists(grid.record));
}

}  // namespace
}  // namespace halftune
