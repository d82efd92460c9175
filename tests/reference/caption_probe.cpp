// Answers test_captioners.py: for each image, its pixels as loaded, its caption, and the logits behind that.
#include <ATen/ATen.h>

#include "tasks/caption/captioning.h"
#include "tests/reference/probe_main.h"

namespace halftune {
namespace {

NamedTensors caption_answer(const nlohmann::json& request, const NamedTensors& /*inputs*/) {
  std::map<std::size_t, std::vector<at::Tensor>> logits;
  const auto captioner = open_captioner(
      request.at("model").get<std::string>(),
      {.instruction = request.value("instruction", ""),
       .device = choose_device("auto"),
       .precision = parse_choice<Precision>(request.value("precision", "fp32")),
       .max_tokens = request.value("max_tokens", 8),
       .watch = [&](std::size_t index, const at::Tensor& row) { logits[index].push_back(row.cpu()); }});
  std::vector<ImageToCaption> images;
  for (const std::string path : request.at("images")) images.push_back({path});
  NamedTensors answer;
  Channel channel;
  caption_images(*captioner, images, channel, [&](const CaptionedImage& done) {
    const Image image = captioner->load(images[done.index]);
    const std::vector<std::uint8_t> text(done.caption.begin(), done.caption.end());
    answer[concat("pixels.", done.index)] =
        at::tensor(image.rgb).view({image.size.height, image.size.width, 3});
    answer[concat("logits.", done.index)] = at::stack(logits.at(done.index));
    answer[concat("caption.", done.index)] = at::tensor(text);
  });
  return answer;
}

}  // namespace
}  // namespace halftune

int main(int argc, char** argv) { return halftune::run_probe(argc, argv, halftune::caption_answer); }
