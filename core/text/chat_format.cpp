#include "text/chat_format.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "text/chat_trace.h"
#include "text/jinja/builtins.h"

namespace halftune {
namespace {

template <typename Render>
auto explaining_failure(const Render& render) {
  constexpr const char* remedy =
      "Change the conversation, or choose another template with model.chat_template.";
  try {
    return render();
  } catch (const jinja::Raised& raised) {
    throw InputError("the chat template refuses the conversation, saying \"", raised.what(), "\". ", remedy);
  } catch (const DroppedPart& dropped) {
    throw InputError(
        "the chat template does not write ", dropped.what(),
        ", which the model would never see. Use a model whose template does, or write it into the "
        "text of a question or reply.");
  } catch (const InputError& error) {
    throw InputError("with this conversation, the chat template ", error.what(), ". ", remedy);
  }
}

// False if no question follows it.
bool fold_into_question(std::vector<ChatMessage>& messages, std::size_t index) {
  const auto system = messages.begin() + static_cast<std::ptrdiff_t>(index);
  const auto question = std::ranges::find(system, messages.end(), "user", &ChatMessage::role);
  if (system->role != "system" || question == messages.end()) return false;
  if (!trim(system->content).empty()) question->content = concat(system->content, "\n\n", question->content);
  messages.erase(system);
  return true;
}

bool raises_on(const ChatProgram& program, const Conversation& chat, std::size_t asked,
               const std::string& day) {
  try {
    program.run(chat, asked, true, day);
    return false;
  } catch (const jinja::Raised&) {
    return true;
  }
}

std::optional<bool> own_thinking(const Conversation& chat) {
  const auto own = std::ranges::find(chat.variables, thinking_variable, &jinja::Entries::value_type::first);
  return own == chat.variables.end() ? std::nullopt : std::optional(own->second.is_true());
}

void set_thinking(Conversation& chat, bool on) {
  chat.variables.emplace_back(thinking_variable, jinja::Value::boolean(on));
}

void remove_reasoning(Conversation& chat, const ReasoningMarks& marks) {
  for (ChatMessage& message : chat.messages) {
    message.reasoning.clear();
    if (auto block = message.is_reply() ? leading_reasoning(message.content, marks) : std::nullopt)
      message.content = std::move(block->answer);
  }
}

// `asked`: how many messages there are before the reply in question.
Conversation suited_chat(const ChatProgram& program, Conversation chat, std::size_t asked,
                         const std::string& day) {
  std::vector<ChatMessage>& messages = chat.messages;
  for (ChatMessage& message : messages) message = program.suited(std::move(message));
  const auto before = std::span(messages).first(asked);
  if (std::ranges::count(before, "system", &ChatMessage::role) == 0 ||
      std::ranges::count(before, "user", &ChatMessage::role) == 0) {
    return chat;
  }
  // Some templates raise on a system message that is not the first, and some on any.
  for (const std::size_t first : {1U, 0U}) {
    if (!raises_on(program, chat, asked, day)) break;
    for (std::size_t index = asked; index-- > first;) {
      if (fold_into_question(messages, index)) --asked;
    }
  }
  const ChatTracer tracer(program, chat, day);
  const TracedText prompt = tracer.trace(asked, true);
  for (std::size_t part = tracer.parts().size(); part-- > 0;) {
    const ChatPart& about = tracer.parts()[part];
    if (prompt.ends[part] || about.kind != ChatPart::Kind::content || about.message >= asked) continue;
    fold_into_question(messages, about.message);
  }
  return chat;
}

}  // namespace

struct ChatFormat::Programs {
  Programs(const ModelTemplate& from, const Tokenizer& tokenizer, const std::set<std::int64_t>& stop_ids)
      : stored(from), usual(from, /*for_tools=*/false, tokenizer, stop_ids) {
    try {
      if (!from.tool_source.empty()) with_tools.emplace(from, /*for_tools=*/true, tokenizer, stop_ids);
    } catch (const InputError& error) {
      tool_fault = error.what();
    }
  }

  const ChatProgram& suiting(const Conversation& chat) const {
    if (chat.tools.empty()) return usual;
    if (!tool_fault.empty()) throw InputError("named \"tool_use\" ", tool_fault);
    return with_tools ? *with_tools : usual;
  }

  ModelTemplate stored;
  ChatProgram usual;
  std::optional<ChatProgram> with_tools;
  std::string tool_fault;  // matters only to a conversation with tools
};

std::optional<ChatFormat> ChatFormat::of_model(const fs::path& folder, const Tokenizer& tokenizer,
                                               std::optional<ChatTemplate> choice,
                                               const std::set<std::int64_t>& stop_ids) {
  if (choice) {
    if (!tokenizer.ending().id && choice != ChatTemplate::chatml && choice != ChatTemplate::llama3) {
      throw InputError("model.chat_template: ", name_of(*choice),
                       " ends a reply with the end-of-text token, and ", folder.string(),
                       " names none. Choose chatml or llama3.");
    }
    return of_template({.source = built_in_template(*choice, !tokenizer.opening().empty())}, tokenizer,
                       stop_ids);
  }
  std::optional<ModelTemplate> own;
  try {
    own = read_model_template(folder);
  } catch (const InputError& error) {
    throw InputError(error.what(), " ", choose_a_template());
  }
  return own ? std::optional(of_template(*own, tokenizer, stop_ids)) : std::nullopt;
}

ChatFormat ChatFormat::of_template(const ModelTemplate& stored, const Tokenizer& tokenizer,
                                   std::set<std::int64_t> stop_ids) {
  if (const auto id = tokenizer.ending().id) stop_ids.insert(*id);
  try {
    ChatFormat format;
    format.programs_ = std::make_shared<const Programs>(stored, tokenizer, stop_ids);
    return format;
  } catch (const InputError& error) {
    throw InputError(stored.file.string(), ": the chat template ", error.what(), ". ", choose_a_template());
  }
}

std::string choose_a_template() {
  return concat("Set model.chat_template to one of ", join(spellings(ChatTemplate{}), ", "),
                ", or pass one as --chat-template.");
}

const std::string& ChatFormat::end_of_turn() const { return programs_->usual.end_of_turn; }
std::optional<ChatTemplate> ChatFormat::resembles() const { return programs_->usual.resembles; }
const std::string& ChatFormat::source() const { return programs_->stored.source; }

bool ChatFormat::teaches_stopping() const {
  return programs_->usual.ends_at_stop || !programs_->usual.unlearned_end.empty();
}

bool ChatFormat::mentions(std::string_view word) const {
  return source().find(word) != std::string::npos ||
         programs_->stored.tool_source.find(word) != std::string::npos;
}

bool ChatFormat::has_thinking_switch() const {
  return programs_->usual.thinking != ChatProgram::Thinking::no_switch;
}

bool ChatFormat::has_reasoning(const Conversation& chat) const {
  const ReasoningMarks& marks = programs_->usual.reasoning;
  return std::ranges::any_of(chat.messages, [&](const ChatMessage& message) {
    if (!message.is_reply() || !message.trains) return false;
    const std::optional<InlineReasoning> block = leading_reasoning(message.content, marks);
    return !trim(message.reasoning).empty() ||
           (block ? !block->thought.empty() : message.content.find(marks.end) != std::string::npos);
  });
}

std::string ChatFormat::prompt(Conversation chat) const {
  if (chat.messages.empty()) throw InputError("the conversation has no message. Give it one.");
  return explaining_failure([&] {
    const ChatProgram& program = programs_->suiting(chat);
    const std::size_t asked = chat.messages.size();
    if (thinking && !own_thinking(chat)) set_thinking(chat, *thinking);
    const Conversation suited = suited_chat(program, std::move(chat), asked, day);
    return program.run(suited, suited.messages.size(), true, day);
  });
}

RenderedChat ChatFormat::render(Conversation chat) const {
  const auto last_reply =
      std::find_if(chat.messages.rbegin(), chat.messages.rend(), std::mem_fn(&ChatMessage::is_reply));
  if (last_reply == chat.messages.rend()) return {};
  const auto asked = static_cast<std::size_t>(chat.messages.rend() - last_reply - 1);
  return explaining_failure([&] {
    const ChatProgram& program = programs_->suiting(chat);
    if (program.thinking != ChatProgram::Thinking::no_switch && !own_thinking(chat)) {
      if (thinking == false) remove_reasoning(chat, program.reasoning);
      if (thinking || program.thinking == ChatProgram::Thinking::decided)
        set_thinking(chat, thinking.value_or(has_reasoning(chat)));
    }
    const ChatTracer tracer(program, suited_chat(program, std::move(chat), asked, day), day);
    RenderedChat rendered = find_passages(program, tracer);
    if (program.thinking != ChatProgram::Thinking::no_switch) rendered.thinking = own_thinking(tracer.chat());
    return rendered;
  });
}

}  // namespace halftune
