#include "base/strings.h"
#include "project/fields.h"
#include "project/rows/rows.h"

namespace halftune {
namespace {

bool is_pattern(std::string_view text) { return !trim(text).empty(); }

bool is_token(std::string_view text) {
  return text.find_first_of(" ,") == std::string_view::npos && std::ranges::none_of(text, is_control);
}

}  // namespace

// NOLINTNEXTLINE(readability-function-size): a table.
std::vector<Setting> method_rows() {
  const TextRule pattern_rule{R"(patterns such as ["to_q", "*.attn2.*"])", is_pattern};
  const TextRule token_rule{"one word, without spaces or commas", is_token};
  return {
      {.key = "adapter.kind",
       .field = field(&Settings::adapter, &AdapterSettings::kind),
       .label = "Adapter kind",
       .help = "LoRA is usual, and loads everywhere. DoRA, LoKr and LoHa are its relatives from LyCORIS and "
               "PEFT.",
       .details = "dora also trains the weights' magnitudes, lokr makes the smallest files, and loha "
                  "reaches a higher rank. These three cannot be exported as diffusers or gguf.",
       .tasks = {TaskKind::lora, TaskKind::dpo}},
      {.key = "adapter.factor",
       .field = field(&Settings::adapter, &AdapterSettings::factor),
       .label = "LoKr factor",
       .help = "This is the side of LoKr's small matrix. A low one, such as 4, learns more and makes a "
               "larger file.",
       .details =
           "It is an upper limit where it does not divide a layer's width. From a rank of half the "
           "other matrix's longer side on, that matrix trains whole, and `adapter.alpha` does not scale it. "
           "LyCORIS's -1 is `\"auto\"`, which makes the smallest file.",
       .range = Range{1, 1024},
       .when_unset = "the most even split",
       .tasks = {TaskKind::lora, TaskKind::dpo}},
      {.key = "adapter.rank",
       .field = field(&Settings::adapter, &AdapterSettings::rank),
       .label = "Rank",
       .help = "A higher rank (network dim) learns more detail and makes a larger file; 16 is usual.",
       .range = Range{1, 1024},
       .tasks = {TaskKind::lora, TaskKind::dpo},
       .basic = true},
      {.key = "adapter.alpha",
       .field = field(&Settings::adapter, &AdapterSettings::alpha),
       .label = "Alpha",
       .help = "The LoRA is scaled by alpha / rank. The rank or half of it is usual, such as 16 or 8.",
       .range = Range{.high = 10000, .low_excluded = true},
       .when_unset = "the rank times the scale",
       .tasks = {TaskKind::lora, TaskKind::dpo},
       .basic = true},
      {.key = "adapter.scale",
       .field = field(&Settings::adapter, &AdapterSettings::scale),
       .label = "Scale",
       .help = "While alpha is auto, alpha / rank stays at this value when the rank changes; 1 is usual.",
       .range = Range{.high = 100, .low_excluded = true},
       .tasks = {TaskKind::lora, TaskKind::dpo}},
      {.key = "adapter.targets",
       .field = field(&Settings::adapter, &AdapterSettings::targets),
       .label = "Targets",
       .help = "The LoRA changes these layers; default is usual, and all learns the most.",
       .details = "default adds the feed-forward layers to attention, as kohya does, and all adds an image "
                  "model's convolutions (LoCon). A pattern with * is a glob over a module's whole path, and "
                  "one without matches its end.",
       .rule = pattern_rule,
       .tasks = {TaskKind::lora, TaskKind::dpo},
       .basic = true},
      {.key = "adapter.text_encoder",
       .field = field(&Settings::adapter, &AdapterSettings::text_encoder),
       .label = "Train the text encoder",
       .help = "The text encoders train too, which ties the trigger to the subject. It is usually off.",
       .details = "They then stay in memory, and run at every step.",
       .only_for = Medium::images,
       .tasks = {TaskKind::lora, TaskKind::full},
       .basic = true},
      {.key = "adapter.init_from",
       .field = field(&Settings::adapter, &AdapterSettings::init_from),
       .label = "Start from",
       .help = "Training continues from this LoRA, PEFT folder, ControlNet or embedding.",
       .details = "All of a LoRA's modules train, with their own rank and alpha, and targets that it lacks "
                  "are added. Embeddings that are bundled in it are left out.",
       .when_unset = "a new one",
       .tasks = {TaskKind::lora, TaskKind::controlnet, TaskKind::embedding, TaskKind::dpo},
       .may_change_on_resume = true},
      {.key = "adapter.conv_rank",
       .field = field(&Settings::adapter, &AdapterSettings::conv_rank),
       .label = "Convolution rank",
       .help = "The 3x3 convolutions, which the targets \"all\" include, get this rank, such as 8.",
       .range = Range{1, 1024},
       .when_unset = "the rank",
       .only_for = Medium::images,
       .tasks = {TaskKind::lora}},
      {.key = "adapter.conv_alpha",
       .field = field(&Settings::adapter, &AdapterSettings::conv_alpha),
       .label = "Convolution alpha",
       .help = "The convolutions' LoRA is scaled by conv_alpha / conv_rank; 4 suits a rank of 8.",
       .range = Range{.high = 10000, .low_excluded = true},
       .when_unset = "the other layers' scale",
       .only_for = Medium::images,
       .tasks = {TaskKind::lora}},
      {.key = "adapter.dropout",
       .field = field(&Settings::adapter, &AdapterSettings::dropout),
       .label = "Dropout",
       .help = "A value inside the LoRA is zeroed in training with this chance, such as 0.1.",
       .range = Range{0, 0.9},
       .tasks = {TaskKind::lora, TaskKind::dpo},
       .may_change_on_resume = true},

      {.key = "controlnet.canny_low",
       .field = field(&Settings::controlnet, &ControlNetSettings::canny_low),
       .label = "Canny low threshold",
       .help = "A step in brightness below this is no edge; 100 is usual.",
       .range = Range{0, 2040},
       .only_for = Medium::images,
       .tasks = {TaskKind::controlnet},
       .may_change_on_resume = true},
      {.key = "controlnet.canny_high",
       .field = field(&Settings::controlnet, &ControlNetSettings::canny_high),
       .label = "Canny high threshold",
       .help = "A step above this is an edge, and so is a smaller one that joins it; 200 is usual.",
       .range = Range{0, 2040},
       .only_for = Medium::images,
       .tasks = {TaskKind::controlnet},
       .may_change_on_resume = true},

      {.key = "embedding.token",
       .field = field(&Settings::embedding, &EmbeddingSettings::token),
       .label = "New word",
       .help = "This word, such as ohwx, stands for the embedding in captions and prompts.",
       .rule = token_rule,
       .when_unset = "the first trigger word, or else output.name",
       .only_for = Medium::images,
       .tasks = {TaskKind::embedding},
       .basic = true},
      {.key = "embedding.start_word",
       .field = field(&Settings::embedding, &EmbeddingSettings::start_word),
       .label = "Start from the word",
       .help = "The embedding begins with this word's meaning. Choose the nearest, such as dog.",
       .when_unset = "the other trigger words, or else thing",
       .only_for = Medium::images,
       .tasks = {TaskKind::embedding},
       .basic = true},
      {.key = "embedding.vectors",
       .field = field(&Settings::embedding, &EmbeddingSettings::vectors),
       .label = "Vectors",
       .help = "More vectors hold more detail, and leave the prompt less say; 2 to 4 is usual.",
       .range = Range{1, 75},
       .only_for = Medium::images,
       .tasks = {TaskKind::embedding},
       .basic = true},
  };
}

}  // namespace halftune
