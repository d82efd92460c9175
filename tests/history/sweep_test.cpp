#include "history/queue.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

using testing::ElementsAre;

TEST(SweepText, CommasSeparateValues) {
  EXPECT_THAT(parse_sweep(" adapter.rank = 8, 16 ,32"),
              testing::FieldsAre("adapter.rank", ElementsAre("8", "16", "32")));
  EXPECT_THAT(parse_sweep("dataset.trigger=a=b,dog's,cat's").values, ElementsAre("a=b", "dog's", "cat's"));
}

TEST(SweepText, CommasInQuotesOrBracketsDoNot) {
  EXPECT_THAT(parse_sweep(R"(k="a, b",'c, d',"e\", f")").values,
              ElementsAre(R"("a, b")", "'c, d'", R"("e\", f")"));
  EXPECT_THAT(parse_sweep(R"(k=["a]", "b"],{vae="fp16", unet="bf16"})").values,
              ElementsAre(R"(["a]", "b"])", R"({vae="fp16", unet="bf16"})"));
}

TEST(SweepText, AMissingKeyOrValueIsRefused) {
  for (const char* text : {"", "adapter.rank", "adapter.rank=", "=8,16", "k=8,,16", "k=8,"}) {
    EXPECT_THAT([&] { parse_sweep(text); }, refuses_with("KEY=V1,V2")) << text;
  }
}

TEST(SweepText, ALabelSuitsAFileName) {
  EXPECT_EQ(sweep_label("adapter.rank", "8"), "rank_8");
  EXPECT_EQ(sweep_label("train.learning_rate", "1.5e-4"), "learning_rate_1.5e-4");
  EXPECT_EQ(sweep_label("model.path", "../models/base v2.safetensors"), "path_base_v2");
  EXPECT_EQ(sweep_label("preview.prompts", R"(["a dog", "a cat"])"), "prompts_a_dog_a_cat");
  EXPECT_EQ(sweep_label("dataset.trigger", std::string(100, 'x')), "trigger_" + std::string(32, 'x'));
}

}  // namespace
}  // namespace halftune
