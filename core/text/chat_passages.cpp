#include <algorithm>
#include <utility>

#include "text/chat_trace.h"
#include "text/jinja/characters.h"

namespace halftune {
namespace {

struct ReplyPlace {
  std::size_t begin = 0;
  std::size_t words_end = 0;  // of the last part that is written
  std::string_view mark;      // that ends its turn; empty if none does
  std::size_t end = 0;
  bool lacks_opening = false;  // the program's unwritten one, with which its prompt ends
};

// A text that ends with a reply, as the model is to write it after the template's prompt.
struct LastReply {
  TracedText traced;
  ReplyPlace place;
};

class PassageFinder {
 public:
  PassageFinder(const ChatProgram& program, const ChatTracer& tracer)
      : program_(program), tracer_(tracer), messages_(tracer.chat().messages), parts_(tracer.parts()) {}

  // From the last reply back. Each stays in the text at hand, unless a text that ends with it shows more.
  RenderedChat find() && {
    TracedText text = tracer_.trace(messages_.size(), false);
    ChatPassage passage;
    for (std::size_t reply = messages_.size(); reply-- > 0;) {
      if (!messages_[reply].is_reply()) continue;
      std::optional<ReplyPlace> place = locate(text, reply);
      if (!messages_[reply].trains) {
        if (place) passage.other_replies.push_back({place->begin, place->end});
        continue;
      }
      const bool is_ended = place && !place->mark.empty() && !is_unlearned(place->mark);
      if (!is_ended || !missing_parts(text, reply, place->begin).empty()) {
        LastReply last = as_last_reply(reply);
        const std::vector<std::size_t> missing = missing_parts(last.traced, reply, last.place.begin);
        for (const std::size_t part : missing) account_for(parts_[part]);
        if (!is_ended || missing.size() < missing_parts(text, reply, place->begin).size()) {
          finish(std::exchange(passage, {}), text, reply + 1);
          text = std::move(last.traced);
          place = last.place;
        }
      }
      add_reply(passage, text, reply, *place);
    }
    finish(std::move(passage), text, 0);
    std::ranges::reverse(rendered_.passages);
    return std::move(rendered_);
  }

 private:
  using Kind = ChatPart::Kind;

  // Ranges are added from the last to the first.
  void add_reply(ChatPassage& passage, const TracedText& text, std::size_t reply, ReplyPlace place) {
    if (place.lacks_opening) openings_.push_back(place.begin);
    const std::string_view turn = std::string_view(text.text).substr(0, place.end);
    const std::size_t first = turn.find(results_start, place.begin), last = turn.rfind(results_end);
    if (program_.writes_results_in(messages_[reply]) && last != std::string_view::npos && first < last) {
      passage.replies.push_back({last + results_end.size(), place.end});
      place.end = first + results_start.size();
    }
    passage.replies.push_back({place.begin, place.end});
  }

  // So that each reply follows what it will follow in use. They do not train.
  void add_openings(ChatPassage& passage) {
    const std::string& opening = program_.unwritten_opening;
    for (const std::size_t at : std::exchange(openings_, {})) {
      passage.text.insert(at, opening);
      for (auto* ranges : {&passage.replies, &passage.other_replies}) {
        for (ByteRange& range : *ranges) {
          if (range.begin >= at) range = {range.begin + opening.size(), range.end + opening.size()};
        }
      }
    }
  }

  // The first `unvisited` messages train in other passages, if at all.
  void finish(ChatPassage passage, const TracedText& text, std::size_t unvisited) {
    if (passage.replies.empty()) return;
    for (std::size_t reply = unvisited; reply-- > 0;) {
      const auto place = messages_[reply].is_reply() ? locate(text, reply) : std::nullopt;
      if (place) passage.other_replies.push_back({place->begin, place->end});
    }
    passage.text = text.text;
    add_openings(passage);
    std::ranges::reverse(passage.replies);
    std::ranges::reverse(passage.other_replies);
    rendered_.passages.push_back(std::move(passage));
  }

  bool is_unlearned(std::string_view mark) const {
    return !program_.unlearned_end.empty() &&
           (mark == program_.end_of_turn || mark == program_.end_of_earlier);
  }

  bool is_of(std::size_t part, std::size_t message) const {
    return parts_[part].kind != Kind::declaration && parts_[part].message == message;
  }

  // The last part before a reply that is written.
  std::optional<std::size_t> part_before(const TracedText& text, std::size_t reply) const {
    for (std::size_t part = parts_.size(); part-- > 0;) {
      if (parts_[part].kind != Kind::declaration && parts_[part].message < reply && text.ends[part])
        return part;
    }
    return std::nullopt;
  }

  // Unset for a reply that the template cannot be asked for, such as a greeting before any question.
  std::optional<TracedText> prompt_for(std::size_t reply) const {
    try {
      return reply > 0 ? std::optional(tracer_.trace(reply, true)) : std::nullopt;
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  // How much of `gap`, which a prompt has after its last part, is also in a text. Never half a mark.
  static std::size_t prompted_length(std::string_view gap, std::string_view text) {
    const std::string_view shared(gap.begin(), std::ranges::mismatch(gap, text).in1);
    const std::size_t open = shared.rfind('<');
    const bool splits_mark = shared.size() < gap.size() && open != std::string_view::npos &&
                             shared.find('>', open) == std::string_view::npos;
    return splits_mark ? open : shared.size();
  }

  // Of a reply that lies in `rest`, which starts at `from`, where its prompt has `gap`.
  ReplyPlace after_gap(std::string_view gap, std::string_view rest, std::size_t from) const {
    const std::size_t length = prompted_length(gap, rest);
    return {.begin = from + length,
            .lacks_opening = length < gap.size() && gap.substr(length) == program_.unwritten_opening};
  }

  std::string_view before_reasoning(std::string_view gap) const {
    return gap.substr(0, gap.find(program_.reasoning.start));
  }

  // Where the prompt for a reply ends, at or before `first_end`.
  std::optional<ReplyPlace> begin_of(const TracedText& text, std::size_t reply, std::size_t first_end) {
    const std::optional<std::size_t> anchor = part_before(text, reply);
    const std::size_t from = anchor ? text.ends[*anchor].value_or(0) : 0;
    if (from > first_end) return std::nullopt;
    const std::string_view rest = std::string_view(text.text).substr(from, first_end - from);
    // Asking for every prompt would take the square of a long conversation's time.
    const bool follows_question =
        anchor && parts_[*anchor].message + 1 == reply && messages_[reply - 1].role == "user";
    if (follows_question && !gap_after_question_.empty() &&
        rest.starts_with(before_reasoning(gap_after_question_)))
      return after_gap(gap_after_question_, rest, from);

    const std::optional<TracedText> prompt = prompt_for(reply);
    if (!prompt) {
      const std::string_view header = program_.reply_header;
      const std::size_t at = rest.find(before_reasoning(header));
      if (header.empty() || at == std::string_view::npos) return std::nullopt;
      return ReplyPlace{.begin = from + at + prompted_length(header, rest.substr(at))};
    }
    if (anchor && !prompt->places(*anchor)) return std::nullopt;
    const std::string gap = prompt->text.substr(anchor ? prompt->ends[*anchor].value_or(0) : 0);
    if (follows_question) gap_after_question_ = gap;
    return after_gap(gap, rest, from);
  }

  // Looks between the reply's words and those of the next message.
  void find_end(const TracedText& text, std::size_t reply, ReplyPlace& place) const {
    std::size_t limit = text.text.size();
    for (std::size_t part = 0; part < parts_.size(); ++part) {
      const std::size_t end = text.places(part) ? text.ends[part].value_or(0) : 0;
      if (parts_[part].message > reply && end > place.begin)
        limit = std::min(limit, end - std::min(end, parts_[part].length));
    }
    const std::string_view before_next = std::string_view(text.text).substr(0, limit);
    place.end = place.words_end;
    std::size_t earliest = std::string_view::npos;
    for (const std::string_view mark : std::initializer_list<std::string_view>{
             program_.end_of_turn, program_.end_of_earlier, end_mark_of(reply)}) {
      if (const std::size_t at = before_next.find(mark, place.words_end); at < earliest) {
        earliest = at;
        place.mark = mark;
        place.end = at + mark.size();
      }
    }
  }

  std::string_view end_mark_of(std::size_t reply) const {
    const ChatMessage& message = messages_[reply];
    if (program_.writes_results_in(message) && message.content.empty()) return results_start;
    return message.tool_calls.empty() ? program_.end_of_turn : program_.end_of_call;
  }

  std::optional<ReplyPlace> locate(const TracedText& text, std::size_t reply) {
    std::size_t first_end = TracedText::somewhere;
    std::size_t words_end = 0;
    for (std::size_t part = 0; part < parts_.size(); ++part) {
      const std::optional<std::size_t>& end = text.ends[part];
      if (!is_of(part, reply) || !end) continue;
      first_end = std::min(first_end, *end);
      words_end = std::max(words_end, *end);
    }
    if (first_end == TracedText::somewhere || words_end == TracedText::somewhere) return std::nullopt;
    std::optional<ReplyPlace> place = begin_of(text, reply, first_end);
    if (!place) return std::nullopt;
    place->words_end = words_end;
    find_end(text, reply, *place);
    return place;
  }

  // Those of the reply itself, and those that it answers. What earlier replies thought or said may go.
  std::vector<std::size_t> missing_parts(const TracedText& text, std::size_t reply, std::size_t begin) const {
    std::vector<std::size_t> missing;
    for (std::size_t part = 0; part < parts_.size() && parts_[part].message <= reply; ++part) {
      const ChatPart& about = parts_[part];
      const bool is_own = is_of(part, reply);
      const bool is_needed = is_own || about.kind == Kind::declaration || about.kind == Kind::call ||
                             !messages_[about.message].is_reply();
      if (is_needed && (!text.ends[part] || (!is_own && text.places(part) && text.ends[part] > begin)))
        missing.push_back(part);
    }
    return missing;
  }

  void account_for(const ChatPart& missing) {
    const ChatMessage& message = messages_[missing.message];
    if (missing.kind == Kind::declaration) throw DroppedPart("the declarations under \"tools\"");
    if (missing.kind == Kind::call) throw DroppedPart("a call under \"tool_calls\"");
    if (missing.kind == Kind::reasoning) {
      rendered_.drops_reasoning = true;
    } else if (!message.tool_calls.empty()) {
      rendered_.drops_text_beside_calls = true;
    } else {
      throw DroppedPart("a message from \"", message.role, "\"");
    }
  }

  // For a template that rewrites a part's own words: the reply is what follows the prompt.
  ReplyPlace after_prompt(const TracedText& text, std::size_t reply) const {
    ReplyPlace place{.begin = prompted_length(tracer_.trace(reply, true).text, text.text)};
    const std::size_t mark = text.text.rfind(end_mark_of(reply));
    const bool is_ended = mark != std::string::npos && mark >= place.begin;
    place.words_end = is_ended ? mark : std::max(place.begin, jinja::strip_end(text.text).size());
    find_end(text, reply, place);
    return place;
  }

  // Puts `prompt` and `start` in place of the text up to `from`.
  void put_after(TracedText prompt, std::string_view start, std::size_t from, std::size_t reply,
                 LastReply& last) const {
    const std::size_t begin = prompt.text.size();
    const auto moved = [&](std::size_t at) { return std::max(at, from) - from + begin + start.size(); };
    for (std::size_t part = 0; part < parts_.size(); ++part) {
      const std::optional<std::size_t>& end = last.traced.ends[part];
      if (is_of(part, reply) && (end || !start.empty()))
        prompt.ends[part] = moved(last.traced.places(part) ? end.value_or(0) : 0);
    }
    prompt.text.append(start).append(last.traced.text, from);
    last.place = {begin, moved(last.place.words_end), last.place.mark, moved(last.place.end)};
    last.traced = std::move(prompt);
  }

  // Some templates write the system message only in a prompt, and some cut the reasoning out of every reply.
  void restore_from_prompt(std::size_t reply, LastReply& last) const {
    const std::vector<std::size_t> missing = missing_parts(last.traced, reply, last.place.begin);
    std::optional<TracedText> prompt = missing.empty() ? std::nullopt : prompt_for(reply);
    if (!prompt) return;
    const ChatMessage& message = messages_[reply];
    const ReasoningMarks& marks = program_.reasoning;
    const std::string_view prompt_text = jinja::strip_end(prompt->text);
    const bool opens_reasoning = prompt_text.ends_with(marks.start);
    // The text before or between blocks of reasoning may be cut with them.
    const bool has_blocks = message.content.find(marks.end) != std::string::npos;
    const bool lacks_reasoning =
        !prompt_text.ends_with(marks.end) && std::ranges::any_of(missing, [&](std::size_t part) {
          return parts_[part].kind == Kind::reasoning || (has_blocks && is_of(part, reply));
        });
    if (lacks_reasoning && !has_blocks && (opens_reasoning || program_.spells_reasoning)) {
      const std::string start = opens_reasoning ? "" : concat(marks.start, marks.padding);
      put_after(std::move(*prompt),
                concat(start, trim(message.reasoning), marks.padding, marks.end, marks.spacing),
                last.place.begin, reply, last);
    } else if (lacks_reasoning && has_blocks && message.tool_calls.empty()) {
      std::string_view said = trim(message.content);
      if (opens_reasoning && said.starts_with(marks.start)) said = trim(said.substr(marks.start.size()));
      put_after(std::move(*prompt), said, last.place.words_end, reply, last);
    } else if (std::ranges::any_of(missing,
                                   [&](std::size_t part) { return prompt->ends[part].has_value(); })) {
      put_after(std::move(*prompt), "", last.place.begin, reply, last);
    }
  }

  LastReply as_last_reply(std::size_t reply) {
    LastReply last{.traced = tracer_.trace(reply + 1, false)};
    const std::optional<ReplyPlace> found = locate(last.traced, reply);
    last.place = found ? *found : after_prompt(last.traced, reply);
    restore_from_prompt(reply, last);

    ReplyPlace& place = last.place;
    if (!place.mark.empty() && !is_unlearned(place.mark)) return last;
    // The model must learn to stop.
    std::string& text = last.traced.text;
    text.resize(!place.mark.empty()                   ? place.end - place.mark.size()
                : messages_[reply].tool_calls.empty() ? place.words_end
                                                      : jinja::strip_end(text).size());
    place.mark = (!place.mark.empty() || is_unlearned(end_mark_of(reply)))
                     ? std::string_view(program_.unlearned_end)
                     : end_mark_of(reply);
    place.end = text.append(place.mark).size();
    return last;
  }

  const ChatProgram& program_;
  const ChatTracer& tracer_;
  const std::vector<ChatMessage>& messages_;
  const std::vector<ChatPart>& parts_;
  std::string gap_after_question_;
  std::vector<std::size_t> openings_;  // where the passage at hand lacks one, from the last to the first
  RenderedChat rendered_;
};

}  // namespace

RenderedChat find_passages(const ChatProgram& program, const ChatTracer& tracer) {
  return PassageFinder(program, tracer).find();
}

}  // namespace halftune
