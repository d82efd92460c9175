#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/files.h"
#include "data/images/geometry.h"

// Captioning, as front ends see it.
namespace halftune {

// Asked to describe, SmolVLM rambles, and asked for one sentence, it often misses the subject.
inline constexpr const char* usual_caption_instruction =
    "Write a short caption that names the subject of this image, what it is doing, and the setting.";

struct CaptionerChoice {
  std::string id;  // on Hugging Face
  std::string title;
  std::string note;                 // what it suits, as a sentence
  bool writes_tags = false;         // it then takes no instruction
  std::int64_t download_bytes = 0;  // roughly. 0: it is on this machine.
};

struct ImageToCaption {
  fs::path path;
  std::string trigger;  // optional
  Cutout cutout;        // the part that is described
};

struct CaptionRequest {
  fs::path model;           // a folder or a hub id
  std::string instruction;  // empty: the usual one
  std::vector<ImageToCaption> images;
  std::string device = "auto";
};

// It has either a caption or a problem.
struct CaptionedImage {
  std::size_t index = 0;  // in the request
  std::string caption;    // one line, with the trigger
  std::string problem;    // names the image
};

using TakeCaption = std::function<void(const CaptionedImage&)>;

}  // namespace halftune
