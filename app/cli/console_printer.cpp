#include "app/cli/console_printer.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>

#include "app/cli/output.h"
#include "app/cli/terminal.h"
#include "base/strings.h"
#include "run/likeness.h"
#include "run/preference_text.h"

namespace halftune {
namespace {

constexpr auto log_interval = std::chrono::seconds(10);
constexpr std::int64_t smoothing_steps = 30;

std::size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string bar(std::int64_t done, std::int64_t total, std::int64_t width) {
  const std::int64_t filled = done * width / std::max<std::int64_t>(total, 1);
  return "[" + std::string(filled, '#') + std::string(width - filled, '.') + "]";
}

std::string clock_time(double seconds) {
  const std::int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

ConsolePrinter::ConsolePrinter(std::string resume_hint)
    : resume_hint_(std::move(resume_hint)), interactive_(::isatty(STDOUT_FILENO) == 1) {}

void ConsolePrinter::print(const Event& event) {
  std::visit([this](const auto& alternative) { show(alternative); }, event);
}

void ConsolePrinter::print_answer(const Event& event) {
  if (const auto* answer = std::get_if<PreviewEvent>(&event)) {
    const std::string text = answer->text.value_or("");
    clear_status();
    print_result(text);
    if (trim(text).empty())
      print_warning("The model wrote nothing after this prompt. Try another, or --chat on.");
    return;
  }
  if (std::holds_alternative<FinishedEvent>(event)) return clear_status();
  if (interactive_ || std::holds_alternative<WarningEvent>(event)) print(event);
}

void ConsolePrinter::status(const std::string& text, bool important) {
  const auto now = std::chrono::steady_clock::now();
  if (interactive_) {
    write_to(Stream::out, "\r" + printable(text).substr(0, terminal_columns() - 1) + "\x1b[K");
    status_visible_ = true;
  } else if (important || now - last_status_ >= log_interval) {
    print_line(text);
    last_status_ = now;
  }
}

void ConsolePrinter::clear_status() {
  if (std::exchange(status_visible_, false)) write_to(Stream::out, "\r\x1b[K");
}

void ConsolePrinter::note(const std::string& text) {
  clear_status();
  print_line(text);
}

void ConsolePrinter::show(const ProgressEvent& event) {
  const bool begins = std::exchange(activity_, event.activity) != event.activity;
  if (event.total <= 1) {
    status(event.activity + "...", begins);
  } else {
    status(
        fmt::format("{} {} {}/{}", event.activity, bar(event.done, event.total, 20), event.done, event.total),
        begins);
  }
}

void ConsolePrinter::show(const StartedEvent& event) {
  steps_ = event.steps;
  const std::string threads = fmt::format(" ({})", counted(event.threads, "thread"));
  note(fmt::format("{} on {}{}{}, gradient checkpointing {}",
                   event.step == 0 ? fmt::format("Training {} steps", steps_)
                                   : fmt::format("Resuming after step {} of {}", event.step, steps_),
                   event.device, event.device == "cpu" ? threads : "",
                   event.processes > 1 ? fmt::format(", the first of {} processes", event.processes) : "",
                   event.recompute ? "on" : "off"));
  if (!event.memory_plan.empty()) note(event.memory_plan);
  for (const ModuleState& state : event.modules) {
    note(fmt::format("  {:<24} {:<9} {}  {:>10}", state.module, state.trainable ? "trainable" : "frozen",
                     state.storage, readable_bytes(state.bytes)));
  }
}

void ConsolePrinter::show(const StepEvent& event) {
  const double weight = 1 / static_cast<double>(std::min(++steps_seen_, smoothing_steps));
  const auto smooth = [&](double& mean, double value) {
    mean = std::isfinite(mean) ? std::lerp(mean, value, weight) : value;
  };
  smooth(mean_seconds_, event.seconds);
  smooth(mean_tokens_, static_cast<double>(event.tokens));
  smooth(mean_loss_, event.loss);
  if (event.preference) {
    smooth(mean_margin_, event.preference->margin);
    smooth(mean_win_rate_, event.preference->win_rate);
  }
  if (event.skipped) {
    note(fmt::format("Step {} overflowed and was skipped; the loss scale is now {:g}", event.step,
                     event.scale));
  }
  const std::string speed = event.tokens > 0 ? fmt::format("{:.0f} tokens/s", mean_tokens_ / mean_seconds_)
                                             : fmt::format("{:.2f} s/step", mean_seconds_);
  // A line of 80 columns has no room for both.
  const std::string detail =
      event.preference ? fmt::format("margin {:.2f} wins {:.0f}%", mean_margin_, 100 * mean_win_rate_)
                       : fmt::format("scale {:g}", event.scale);
  const std::string figures =
      fmt::format("{}/{} loss {:.4f} {} {} {} {} {} left", event.step, steps_, mean_loss_, detail, speed,
                  event.memory.on_accelerator ? "VRAM" : "RAM", readable_bytes(event.memory.reserved),
                  clock_time(mean_seconds_ * static_cast<double>(steps_ - event.step)));
  const std::int64_t room =
      interactive_ ? static_cast<std::int64_t>(terminal_columns()) - std::ssize(figures) - 4 : 20;
  status((room >= 4 ? bar(event.step, steps_, std::min<std::int64_t>(room, 30)) + " " : "") + figures,
         steps_seen_ == 1 || event.step == steps_);
}

void ConsolePrinter::show(const PreviewEvent& event) {
  note(fmt::format("Preview: {}  \"{}\"{}", short_path(event.path), event.prompt,
                   event.score ? "  " + score_text(*event.score) : ""));
  if (event.base_text) note("  base:  " + one_line(*event.base_text));
  if (event.text) note("  tuned: " + one_line(*event.text));
}

void ConsolePrinter::show(const CheckpointEvent& event) {
  if (event.interim) return note(fmt::format("Step {} is safe to resume from", event.step));
  note(fmt::format("Saved step {}: {}", event.step,
                   short_path(event.exported.empty() ? event.path : event.exported)));
}

void ConsolePrinter::show(const ValidationEvent& event) {
  note(fmt::format("Validation loss at step {}: {:.5f}{}{}{}", event.step, event.loss,
                   event.perplexity ? fmt::format(" (perplexity {:.2f})", *event.perplexity) : "",
                   event.preference ? " (" + preference_text(*event.preference) + ")" : "",
                   event.step > 0 && event.step == event.best_step ? ", the best so far" : ""));
}

void ConsolePrinter::show(const SourceLossesEvent& event) {
  hard_images_.clear();
  for (const SourceLoss& source : event.sources) {
    if (!source.stands_out) continue;
    hard_images_.push_back(fmt::format("{} ({:.1f} times)", short_path(source.path), source.relative));
  }
}

void ConsolePrinter::show(const PauseEvent& event) {
  if (event.problem.empty()) return note(event.paused ? "Paused" : "Resumed");
  show(WarningEvent{event.problem + " Training is paused, and goes on by itself once that is mended."});
}

void ConsolePrinter::show(const WarningEvent& event) {
  clear_status();
  print_warning(event.message);
}

void ConsolePrinter::show(const FinishedEvent& event) {
  clear_status();
  if (event.status != Outcome::failed) {
    if (!hard_images_.empty()) note("A higher loss than the other images: " + first_few(hard_images_));
    if (event.best_step > 0) {
      note(fmt::format("The validation loss was lowest at step {}{}", event.best_step,
                       event.best_exported.empty() ? "" : ": " + short_path(event.best_exported)));
    }
    if (const auto& suggested = event.suggestion) {
      note(fmt::format("Suggested: step {}{}", suggested->step,
                       suggested->exported.empty() ? "" : ", " + short_path(suggested->exported)));
      note("  " + suggested->reason);
      note("  " + suggested->trust);
    }
  }
  if (event.status == Outcome::completed) note("Done: " + short_path(event.exported));
  if (event.status == Outcome::stopped) {
    note(event.step == 0 ? "Stopped"
                         : fmt::format("Stopped after step {}.{}{}", event.step,
                                       resume_hint_.empty() ? "" : " ", resume_hint_));
  }
}

}  // namespace halftune
