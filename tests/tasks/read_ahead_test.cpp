#include <ATen/ATen.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "tasks/tensor_cache.h"

namespace halftune {
namespace {

TEST(ReadAhead, ReadsWhileItsOwnerWorksAndKeepsFailuresToItself) {
  std::promise<void> owner_has_worked;
  ReadAhead ahead;
  EXPECT_TRUE(ahead.find("slow").empty());
  ahead.start({{"lost", []() -> NamedTensors { throw InputError("gone"); }},
               {"slow", [&] {
                  owner_has_worked.get_future().wait();
                  return NamedTensors{{"values", at::ones({2})}};
                }}});
  owner_has_worked.set_value();
  EXPECT_TRUE(ahead.find("slow").at("values").equal(at::ones({2})));
  EXPECT_TRUE(ahead.find("lost").empty());
  EXPECT_TRUE(ahead.find("never asked for").empty());

  ahead.start({});
  EXPECT_TRUE(ahead.find("slow").empty());
}

}  // namespace
}  // namespace halftune
