"""Preference pairs, and projects that train on them."""

from tests.support.tiny_language_models import CHATS, TextProject, messages_of, write_records

WORSE = ["Nobody.", "No idea,  none.", "Go away", "Boats?", "Count them yourself, one by one.", "猫"]


def chat_pairs():
    """One has an earlier turn, which is not scored."""
    for chat, worse in zip(CHATS, WORSE, strict=True):
        *prompt, chosen = messages_of(chat)
        yield {"prompt": prompt, "chosen": [chosen], "rejected": [chosen | {"content": worse}]}


def pair_project(folder, model, records=None, **settings):
    data = write_records(folder / "pairs.jsonl", records or chat_pairs())
    return TextProject(folder, model, data, task="dpo", **settings)
