#include "tasks/model_kind.h"
#include "tasks/text/text_chat.h"

namespace halftune {

void sample_text(const SampleRequest& request, Channel& channel) {
  if (!request.out.empty()) require_writable_folder(fs::absolute(request.out).parent_path());
  const std::string text = TextChat(request, channel)
                               .answer({request.prompt, request.system, request.preview, request.strength},
                                       progress_listener(channel, request.preview.max_tokens))
                               .text;
  if (!request.out.empty()) write_atomically(request.out, text + "\n");
  channel.report(PreviewEvent{.path = request.out, .prompt = request.prompt, .text = text});
}

}  // namespace halftune
