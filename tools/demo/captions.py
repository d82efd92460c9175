"""Captions for the base model's pictures."""

import string
from random import Random

from tools.demo.pictures import Content
from tools.demo.scenes import SCENES
from tools.demo.things import COLOURS, THINGS

KNOWN_WORDS = (*THINGS, *COLOURS, *SCENES)
COMMON_WORDS = (
    "a",
    "the",
    "photo",
    "picture",
    "of",
    "little",
    "cute",
    "with",
    "and",
    "on",
    "in",
    ",",
    ",",
    ".",
)
EMPTY_CAPTION_SHARE = 0.1
OMITTED_DETAIL_SHARE = 0.05


def filler(random: Random) -> str:
    """A word that means nothing, so that a trigger word will not upset the base model."""
    if random.random() < 0.5:
        return random.choice(COMMON_WORDS)
    return "".join(random.choices(string.ascii_lowercase, k=random.randint(2, 6)))


def caption(content: Content, random: Random) -> str:
    if random.random() < EMPTY_CAPTION_SHARE:
        return ""
    words: list[str] = []
    if content.thing:
        colour = [content.colour] if random.random() > OMITTED_DETAIL_SHARE else []
        words += ["a", *colour, content.thing]
    if not content.thing or random.random() > OMITTED_DETAIL_SHARE:
        phrase, _ = SCENES[content.scene]
        words += phrase.split()
    if random.random() < 0.2:
        random.shuffle(words)
    for _ in range(random.choice((0, 0, 1, 2, 3, 5))):
        words.insert(random.choice((0, random.randint(0, len(words)))), filler(random))
    return " ".join(words)
