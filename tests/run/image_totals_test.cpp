#include "run/check_totals.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

TEST(ImageTotals, EachClassFolderIsFilledOnItsOwn) {
  const CheckReport report{.images = {{.path = "/dog/a.png"},
                                      {.path = "/dogs/a.png", .prior = true},
                                      {.path = "/dogs/b/b.png", .prior = true},
                                      {.path = "/dogs-2/a.png", .prior = true}}};
  Settings settings{.datasets = {{.path = "/dog", .generate = 9},
                                 {.path = "/dogs", .prior = true, .generate = 1},
                                 {.path = "/dogs-2", .prior = true, .generate = 5}}};
  EXPECT_EQ(image_totals(report, settings).own, 1);
  EXPECT_EQ(regularization_images_text(image_totals(report, settings)),
            "3, and 4 to generate when training starts");
  EXPECT_EQ(regularization_images_text(image_totals({}, {})), "");
}

TEST(ImageTotals, AnImageWithNoControlFileHasEdges) {
  const CheckReport report{.images = {{.control = "/depth/a.png"}, {}, {}}};
  EXPECT_EQ(controls_text(image_totals(report, {}), {.canny_low = 50}),
            "1 from files, and 2 as Canny edges (50 to 200)");
}

}  // namespace
}  // namespace halftune
