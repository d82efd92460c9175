#include "ui/previews/trial_chat.h"

#include "results/temporary_folder.h"
#include "run/output_folder.h"
#include "ui/common/background.h"
#include "ui/common/text.h"

namespace halftune {

// One question and its two replies, which both threads hold.
struct TrialChat::Exchange {
  // On the worker's thread.
  void answer(Chat& chat, const Channel& channel) {
    std::string failure;
    try {
      for (std::size_t side = 0; side < sides && begin(side); ++side) {
        ChatQuestion own = question;
        // The adapter stays, since it says whether its prompts are questions.
        if (side > 0) own.strength = 0;
        replies.at(side) =
            chat.reply(histories.at(side), own, [&](std::string_view text, std::int64_t count) {
              const std::scoped_lock lock(mutex);
              *texts.at(side) += text;
              tokens = count;
              return !is_stopped && !channel.stopping();
            });
      }
    } catch (const std::runtime_error& refusal) {
      failure = refusal.what();
    }
    const std::scoped_lock lock(mutex);
    error = failure;
    is_done = true;
  }

  bool begin(std::size_t side) {
    const std::scoped_lock lock(mutex);
    if (!is_stopped) texts.at(side).emplace();
    return !is_stopped;
  }

  // A tuned model has no base to go back to, since two may not fit at once.
  std::size_t sides = 2;

  // These three are the worker's until it is done.
  ChatQuestion question;
  Histories histories;
  std::array<ChatReply, 2> replies;

  std::mutex mutex;
  std::array<std::optional<std::string>, 2> texts;
  std::int64_t tokens = 0;
  std::string error;
  bool is_stopped = false;
  bool is_done = false;
};

TrialChat::TrialChat(const Engine& engine, std::function<void()> progressed, Ended ended)
    : engine_(engine), progressed_(std::move(progressed)), ended_(std::move(ended)) {
  poll_.setInterval(50);
  connect(&poll_, &QTimer::timeout, this, &TrialChat::poll);
}

void TrialChat::ask(const TrialRequest& request) {
  if (busy()) return;
  if (request.checkpoint.step != step()) unload();
  if (!remembers(request.checkpoint.step) || request.project.settings.preview.chat == Switch::off) clear();
  request_ = request;
  const SampleRequest asked = sample_request(request, {});
  exchange_ = std::make_shared<Exchange>();
  exchange_->question = {asked.prompt, asked.system, asked.preview, asked.strength};
  exchange_->histories = histories_;
  if (!trains_adapter(request.project.settings.task)) exchange_->sides = 1;
  turns_.push_back({.step = step(), .prompt = request.prompt});
  status_ = inbox_ ? "Reading…" : "Loading the model…";
  warning_.clear();
  remembers_last_question_ = false;
  if (inbox_) inbox_->post(exchange_);
  poll_.start();
}

void TrialChat::load() {
  inbox_ = std::make_shared<Inbox>();
  inbox_->post(exchange_);
  worker_ = std::make_unique<Worker>([&engine = engine_, trial = request_, inbox = inbox_](Channel& channel) {
    yield_to_the_window();
    fs::path exported = trial.checkpoint.exported;
    std::optional<TemporaryFolder> scratch;
    // The run may export GGUF, which only llama.cpp reads.
    if (!fs::is_directory(exported) || !is_whole_export(exported)) {
      ExportRequest as_folder{trial.project, trial.checkpoint.step, scratch.emplace().path() / "step"};
      as_folder.project.settings.output.format.reset();
      exported = engine.export_adapter(as_folder);
    }
    const SampleRequest request = sample_request(trial, exported);
    engine.chat(request, channel, [&](Chat& chat) {
      while (!channel.stopping()) {
        for (const auto& exchange : inbox->take(std::chrono::milliseconds(100)))
          exchange->answer(chat, channel);
      }
    });
    return FinishedEvent();
  });
}

void TrialChat::stop() {
  if (!busy()) return;
  std::unique_lock lock(exchange_->mutex);
  exchange_->is_stopped = true;
  const bool has_begun = exchange_->texts.front().has_value();
  lock.unlock();
  // Nobody need wait for a model that is still loading.
  if (!has_begun) conclude("");
}

void TrialChat::clear() {
  stop();
  exchange_.reset();
  histories_ = {};
  turns_.clear();
  status_.clear();
}

void TrialChat::unload() {
  stop();
  if (!std::exchange(inbox_, nullptr)) return;
  worker_->channel().send(Command::stop);
  poll_.start();
}

void TrialChat::poll() {
  if (busy()) show_progress();
  if (worker_) take_events();
  // Two copies of the model may not fit at once.
  if (busy() && !worker_) load();
  if (!busy() && (inbox_ || !worker_)) poll_.stop();
}

void TrialChat::take_events() {
  for (const Event& event : worker_->channel().take_events()) {
    if (const auto* warning = std::get_if<WarningEvent>(&event)) warning_ = to_qt(warning->message);
    const auto* finished = std::get_if<FinishedEvent>(&event);
    if (finished == nullptr) continue;
    worker_.reset();
    if (std::exchange(inbox_, nullptr) && busy()) conclude(finished->error);
    if (busy()) show_progress();
  }
}

void TrialChat::show_progress() {
  std::unique_lock lock(exchange_->mutex);
  if (!exchange_->texts.front()) return;
  const bool is_done = exchange_->is_done;
  const auto& [tuned, base] = exchange_->texts;
  if (!tuned->empty() || base || is_done) turns_.back().text = tuned;
  if ((base && !base->empty()) || is_done) turns_.back().base_text = base.value_or("");
  if (exchange_->sides == 1) turns_.back().base_text = "(A full fine-tune's base answers only in previews.)";
  status_ = exchange_->tokens == 0 ? "Reading…" : "Generating: " + counted(exchange_->tokens, "token");
  lock.unlock();
  if (!is_done) return progressed_();
  const std::shared_ptr<Exchange> done = exchange_;
  if (done->error.empty()) {
    remembers_last_question_ = done->histories.front() != histories_.front();
    histories_ = done->histories;
  }
  conclude(done->error, done->replies.front().why_cut_short());
}

void TrialChat::conclude(const std::string& error, const std::string& remark) {
  exchange_.reset();
  if (worker_) take_events();
  status_ = warning_.isEmpty() ? to_qt(remark) : warning_;
  if (!error.empty() || !turns_.back().text) turns_.pop_back();
  ended_(to_qt(error));
}

}  // namespace halftune
