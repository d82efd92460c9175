#include <cmath>

#include "app/cli/command_line.h"
#include "base/error.h"
#include "project/validation.h"

namespace halftune {
namespace {

constexpr const char* image_group = "Images";
constexpr const char* text_group = "Text";

// The sample's options obey the limits of the settings that they mirror.
void validate_sample(const SampleRequest& request) {
  require_finite_strength(request.strength);
  const Settings settings{.train = {.device = request.device}, .preview = request.preview};
  for (const char* key :
       {"preview.steps", "preview.guidance", "preview.seed", "preview.width", "preview.height",
        "preview.max_tokens", "preview.temperature", "preview.top_p", "train.device"}) {
    const Setting& setting = *find_setting(key);
    try {
      Settings scratch;
      assign(scratch, setting, setting.read(settings));
    } catch (const InputError&) {
      throw InputError("--", replace_all(setting.name(), "_", "-"), " must be ", accepted_values(setting),
                       ".");
    }
  }
}

void add_image_options(CLI::App& command, SampleRequest& request) {
  PreviewSettings& image = request.preview;
  command.option_defaults()->group(image_group);
  command.add_option("--negative", image.negative_prompt, "The negative prompt");
  command.add_option("--steps", image.steps, "How many sampling steps; default: 20, or a flow model's own");
  command.add_option("--guidance", image.guidance,
                     "The CFG scale, where 1 means none; default: 7, or a flow model's own");
  add_choice<Sampler>(command, "--sampler", image.sampler,
                      "The sampler; default: " + find_setting("preview.sampler")->when_unset);
  command.add_option("--width", image.width, "In pixels; default: the model's own");
  command.add_option("--height", image.height, "In pixels; default: the model's own");
  command
      .add_option("--reference", request.references,
                  "An image to edit, which also gives the default size; may be repeated")
      ->allow_extra_args(false);
  CLI::Option* embedding = command.add_option("--embedding", request.embedding, "A textual inversion file");
  command
      .add_option("--token", request.token,
                  "Its word; default: the one it was trained with, or the file's name")
      ->needs(embedding);
  CLI::Option* controlnet =
      command.add_option("--controlnet", request.controlnet, "A ControlNet's folder or file");
  controlnet->needs(
      command.add_option("--control", request.control, "The image that steers it")->needs(controlnet));
  command.add_flag("--canny", request.canny, "Steer by that image's edges")->needs(controlnet);
  command.add_option("--control-strength", request.control_strength, "The ControlNet's strength")
      ->capture_default_str()
      ->check(CLI::Range(0.0, 10.0))
      ->needs(controlnet);
  add_companions(command, request.model);
  command
      .add_option("--clip-skip", request.model.clip_skip,
                  "2 for many anime models; not for one with two text encoders")
      ->check(CLI::Range(1, 12));
  add_prediction(command, request.model.prediction);
}

void add_text_options(CLI::App& command, SampleRequest& request) {
  PreviewSettings& text = request.preview;
  command.add_option("--max-tokens", text.max_tokens, "The most tokens to generate")->capture_default_str();
  command.add_option("--temperature", text.temperature, "0: always the likeliest token")
      ->capture_default_str();
  command.add_option("--top-p", text.top_p, "With a temperature, the share to draw from")
      ->capture_default_str();
  add_choice<Switch>(command, "--chat", text.chat, "on: answer the prompt; off: continue it");
  command.add_option("--system", request.system, "The system prompt of the chat");
  add_chat_template(command, request.model.chat_template);
  add_choice<Switch>(command, "--enable-thinking", request.model.enable_thinking,
                     "Whether to reason first; auto: as it was trained, or else as the template has it");
}

void add_adapter_options(CLI::App& command, SampleRequest& request, const char* help) {
  CLI::Option* adapter = command.add_option("--adapter", request.adapter, help);
  command.add_option("--strength", request.strength, "The LoRA's strength")
      ->capture_default_str()
      ->needs(adapter);
}

void add_device_options(CLI::App& command, SampleRequest& request) {
  add_choice<BasePrecision>(command, "--precision", request.precision.base,
                            "As precision.base; default: " + find_setting("precision.base")->when_unset);
  command.add_option("--device", request.device, "auto, cpu, cuda or cuda:N")->capture_default_str();
}

std::vector<std::string> flags_given(const CLI::App& command, const std::string& group) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group() == group && option->count() > 0) flags.push_back(option->get_name());
  }
  return flags;
}

}  // namespace

void require_finite_strength(double strength) {
  if (!std::isfinite(strength)) throw InputError("--strength must be a finite number.");
}

void add_companions(CLI::App& command, ModelSettings& model, const char* vae_help) {
  add_choice<Variant>(command, "--variant", model.variant, "As model.variant, where the files do not say");
  command.add_option("--text-encoder", model.text_encoder,
                     "The text encoder of a transformer's file; default: found beside it");
  command.add_option("--vae", model.vae, vae_help);
}

void add_prediction(CLI::App& command, std::optional<Prediction>& choice) {
  const auto store = [&choice](const std::string& text) { choice = parse_choice<Prediction>(text); };
  command.add_option_function<std::string>("--prediction", store, "As model.prediction")
      ->check(CLI::IsMember(find_setting("model.prediction")->field.choices));
}

void add_chat_template(CLI::App& command, std::optional<ChatTemplate>& choice) {
  add_choice<ChatTemplate>(command, "--chat-template", choice,
                           "As model.chat_template; default: the model's own");
}

Action add_sample(CLI::App& command) {
  const auto request = std::make_shared<SampleRequest>();
  command.add_option("--model", request->model.path, model_help)->required();
  command.add_option("--prompt", request->prompt, "What to show, to answer or to continue")->required();
  add_adapter_options(command, *request, "A kohya or diffusers LoRA, or a PEFT folder");
  command.add_option("--seed", request->preview.seed, "The seed of the noise, or of the tokens")
      ->capture_default_str();
  add_device_options(command, *request);
  command.add_option("--out", request->out,
                     "A PNG file, by default sample.png, sample-2.png, ...; or a .txt file");
  add_image_options(command, *request);
  command.option_defaults()->group(text_group);
  add_text_options(command, *request);
  return [request, &command](const Engine& engine) {
    validate_sample(*request);
    return sample_command(engine,
                          {*request, flags_given(command, image_group), flags_given(command, text_group)});
  };
}

Action add_chat(CLI::App& command) {
  const auto arguments = std::make_shared<ChatArguments>();
  SampleRequest& request = arguments->request;
  // Room for a model that thinks first.
  request.preview.max_tokens = 4096;
  command.add_option("--model", request.model.path, "A transformers folder, or a Hugging Face id")
      ->required();
  add_adapter_options(command, request, "A PEFT folder");
  add_text_options(command, request);
  command.add_option("--seed", request.preview.seed, "The seed of each reply's tokens")
      ->capture_default_str();
  add_device_options(command, request);
  command.add_flag("--json", arguments->json, "Print one JSON event a line");
  return [arguments](const Engine& engine) {
    validate_sample(arguments->request);
    return chat_command(engine, *arguments);
  };
}

}  // namespace halftune
