#include <nlohmann/json.hpp>

#include "app/cli/command_line.h"
#include "app/cli/console_printer.h"
#include "app/cli/follow_job.h"
#include "app/cli/output.h"
#include "app/cli/signal_relay.h"
#include "app/cli/terminal.h"
#include "base/utf8.h"
#include "data/images/caption_journal.h"
#include "data/images/image_list.h"
#include "power/keep_awake.h"
#include "project/paths.h"
#include "run/event_json.h"

namespace halftune {
namespace {

struct CaptionArguments {
  fs::path folder;
  CaptionRequest request;
  std::string trigger;
  bool overwrite = false;
  bool undo = false;
  bool json = false;
};

struct CaptionTarget {
  fs::path file;
  std::optional<std::string> content;  // when the work began
};

struct SavedCaption {
  fs::path image, file;
  std::string text;
};

// The job runs on a worker, and the rest on the thread that follows it.
class FolderCaptioning {
 public:
  FolderCaptioning(const Engine& engine, CaptionArguments arguments)
      : engine_(engine), arguments_(std::move(arguments)) {}

  int run() {
    const KeepAwake awake;
    SignalRelay signals({}, SignalRelay::Voice::silent);
    let_reader_leave();
    Worker worker([this](Channel& channel) { return job(channel); });
    while (true) {
      for (const Command command : signals.take_commands()) worker.channel().send(command);
      for (const Event& event : worker.channel().take_events(std::chrono::milliseconds(50))) {
        if (const auto* finished = std::get_if<FinishedEvent>(&event)) return conclude(*finished);
        arguments_.json ? print_json(event_json(event)) : console_.print(event);
      }
      print_saved();
    }
  }

 private:
  FinishedEvent job(Channel& channel) {
    CaptionRequest& request = arguments_.request;
    std::vector<std::string> warnings;
    const std::vector<ListedImage> images = list_images(arguments_.folder, warnings);
    for (const std::string& warning : warnings) channel.warn(warning);
    if (images.empty()) throw InputError(arguments_.folder.string(), ": holds no images. Check the path.");
    const std::vector<CaptionerChoice> choices = engine_.captioners(request.device, nullptr);
    if (request.model.empty()) request.model = choices.front().id;

    CaptionJournal journal(arguments_.folder);
    const std::string recipe =
        join(std::array{request.model.string(), request.instruction, arguments_.trigger}, "\n");
    choose_images(images, journal.begin(recipe));
    const auto known = std::ranges::find(choices, request.model.string(), &CaptionerChoice::id);
    if (!targets_.empty() && known != choices.end() && known->download_bytes > 0) {
      channel.warn(concat(known->id, " is not on this machine. Its download from Hugging Face is about ",
                          readable_bytes(known->download_bytes), "."));
    }
    engine_.caption(request, channel, [&](const CaptionedImage& image) { save(image, journal, channel); });
    journal.finish();
    if (written_ == 0 && kept_ == 0)
      throw InputError(arguments_.folder.string(), ": no image could be captioned.");
    return {};
  }

  void choose_images(const std::vector<ListedImage>& images, std::set<fs::path> taken) {
    for (const ListedImage& image : images) {
      const bool has_caption = !image.written_caption().empty() || !image.problem.empty();
      // Images of one name share a caption.
      if ((has_caption && !arguments_.overwrite) ||
          !taken.insert(image.caption_file.lexically_normal()).second) {
        ++kept_;
        continue;
      }
      require_writable_folder(image.caption_file.parent_path());
      targets_.push_back({image.caption_file, content_if_present(image.caption_file)});
      // A caption file takes the place of what a folder such as "10_ohwx dog" says.
      arguments_.request.images.push_back(
          {image.path, arguments_.trigger.empty() ? image.folder_caption : arguments_.trigger});
    }
  }

  void save(const CaptionedImage& image, CaptionJournal& journal, Channel& channel) {
    const CaptionTarget& target = targets_[image.index];
    if (!image.problem.empty()) {
      ++skipped_;
      channel.warn(image.problem);
    } else if (content_if_present(target.file) != target.content) {
      ++kept_;
      channel.warn(concat(target.file.string(), ": was changed meanwhile, and is left as it is."));
    } else {
      journal.write(target.file, image.caption);
      ++written_;
      saved_.post({arguments_.request.images[image.index].path, target.file, image.caption});
    }
  }

  void print_saved() {
    for (const auto& [image, file, text] : saved_.take()) {
      console_.clear_status();
      arguments_.json ? print_json({{"event", "caption"}, {"image", image}, {"path", file}, {"text", text}})
                      : print_line(concat(short_path(image), ": ", text));
    }
  }

  int conclude(const FinishedEvent& finished) {
    print_saved();
    console_.clear_status();
    if (arguments_.json) {
      nlohmann::ordered_json event = event_json(finished);
      event.update({{"written", written_}, {"kept", kept_}, {"skipped", skipped_}});
      print_json(event);
    } else if (finished.status != Outcome::failed || written_ > 0) {
      print_line(summary(finished.status));
    }
    if (finished.status == Outcome::failed) print_error(finished.error);
    return exit_status(finished);
  }

  std::string summary(Outcome status) const {
    std::string text = concat("Wrote ", counted(written_, "caption"));
    if (kept_ > 0)
      text += concat(", kept ", kept_, arguments_.overwrite ? "" : " (--overwrite replaces them)");
    if (skipped_ > 0) text += concat(", and skipped ", counted(skipped_, "image"));
    if (status != Outcome::completed) return text + ". The same command goes on from here.";
    if (written_ == 0) return text + ".";
    return concat(text, ". To undo: halftune caption ", path_to_type(arguments_.folder), " --undo");
  }

  const Engine& engine_;
  CaptionArguments arguments_;
  ConsolePrinter console_{""};
  std::vector<CaptionTarget> targets_;
  Mailbox<SavedCaption> saved_;
  std::int64_t written_ = 0, kept_ = 0, skipped_ = 0;
};

int undo_captioning(const CaptionArguments& arguments) {
  const std::optional<UndoneCaptions> undone = CaptionJournal(arguments.folder).undo();
  if (!undone) {
    throw InputError(arguments.folder.string(), ": has no captioning by this command to undo. If the folder ",
                     "was moved since, move it back first.");
  }
  if (arguments.json) {
    print_json({{"event", "undone"}, {"restored", undone->restored}, {"edited", undone->edited}});
    return exit_done;
  }
  if (!undone->edited.empty())
    print_warning(
        concat("These were edited since, and are left as they are: ", first_few(undone->edited), "."));
  print_line(concat("Undid ", counted(undone->restored, "caption"), ".",
                    undone->has_earlier ? " The same command undoes the captioning before that." : ""));
  return exit_done;
}

}  // namespace

Action add_caption(CLI::App& command) {
  const auto arguments = std::make_shared<CaptionArguments>();
  CaptionRequest& request = arguments->request;
  const CLI::Validator is_text(
      [](const std::string& text) { return is_utf8(text) ? "" : "is not UTF-8 text"; }, "");
  command.add_option("folder", arguments->folder, "A folder of images")->required();
  const std::array of_captioning = {
      command.add_option(
          "--model", request.model,
          "A captioner's folder or Hugging Face id; default: Qwen3-VL on a GPU, SmolVLM on a CPU"),
      command.add_option("--prompt", request.instruction, "The instruction, in place of the usual one")
          ->check(is_text),
      command.add_option("--trigger", arguments->trigger, "A word to put at the start of each caption")
          ->check(is_text),
      command.add_flag("--overwrite", arguments->overwrite, "Replace the captions that are there"),
      command.add_option("--device", request.device, "auto, cpu, cuda or cuda:N")->capture_default_str()};
  CLI::Option* undo = command.add_flag("--undo", arguments->undo, "Take back the folder's latest captioning");
  for (CLI::Option* option : of_captioning) undo->excludes(option);
  command.add_flag("--json", arguments->json, "Print events as JSON lines");
  return [arguments](const Engine& engine) {
    if (arguments->folder.empty()) throw InputError("The folder's name is empty. Name a folder of images.");
    arguments->folder = normal_path(arguments->folder);
    if (arguments->undo) return undo_captioning(*arguments);
    arguments->request.model = model_argument(arguments->request.model);
    return FolderCaptioning(engine, *arguments).run();
  };
}

}  // namespace halftune
