// Run with the simulated GPU preloaded, and a capacity of 6 GiB.
#include "tests/ui/support/desk.h"
#include "ui/charts/chart.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

TEST(OnTheGpu, TheTrainingPageShowsItsMemory) {
  Desk desk;
  desk.open(desk.write_project("steps = 6"));
  desk.click("Training");
  desk.click("Start training");
  desk.wait_for("Training has finished");
  const MemoryUse& memory = desk.studio->run.log().memory;
  EXPECT_GT(memory.allocated, 0);
  EXPECT_GT(memory.reserved, memory.allocated);
  desk.wait_for("VRAM " + to_qt(readable_bytes(memory.reserved)));

  const auto* chart = dynamic_cast<const Chart*>(desk.find<QWidget>("VRAM, GiB")->parentWidget());
  ASSERT_NE(chart, nullptr);
  const auto in_gib = [](std::int64_t bytes) {
    return readable_number(static_cast<double>(bytes) / 0x1p30).toStdString();
  };
  EXPECT_THAT(chart->readout(6).toStdString(),
              testing::AllOf(testing::HasSubstr("allocated: <b>" + in_gib(memory.allocated)),
                             testing::HasSubstr("reserved: <b>" + in_gib(memory.reserved)),
                             testing::HasSubstr("total: <b>6<")));
}

}  // namespace
}  // namespace halftune
