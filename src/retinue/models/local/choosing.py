"""Which of several described things a text calls for: an agent, or a tool.

Asked outright, a small model names the first that it sees. So the descriptions become worked
examples, in two prompts that err differently, and its probabilities are read rather than its word.
"""

import re
from collections.abc import Mapping
from itertools import zip_longest

from retinue.models.local.english import content_words
from retinue.models.local.prompt import STABLE, Prompt, clip, lesson
from retinue.models.local.runtime import Session

OTHER = "other"

_MOST_OPTIONS = 12
_FLOOR = 0.002
_SHARED_WORD = 3.0
_ELSEWHERE = (
    "Order me a taxi",
    "Good morning! Will it snow on Sunday?",
    "How high is Mount Everest?",
    "Book a hotel room in Rome",
    "How do I bake bread?",
    "Set an alarm for six",
    "Who painted the Mona Lisa?",
    "What is the population of Peru?",
)


def weigh(
    session: Session, text: str, options: Mapping[str, str], odds: Mapping[str, float]
) -> dict[str, float]:
    """The probability of each option, and of `OTHER`. `odds` multiplies what the model thinks."""
    text = " ".join(clip(text, 600).split())
    evidence = _evidence(text, options)
    likeliest = sorted(options, key=lambda name: -evidence[name])[:_MOST_OPTIONS]
    options = {name: clip(options[name], 200) for name in sorted(likeliest)}
    scores = {name: evidence.get(name, 1.0) * odds.get(name, 1.0) for name in [*options, OTHER]}
    for prompt in (_as_dialogue(text, options), _as_list(text, options)):
        for name, chance in _chances(session, prompt, list(scores)).items():
            scores[name] *= chance + _FLOOR
    total = sum(scores.values())
    return {name: score / total for name, score in scores.items()}


def _evidence(text: str, options: Mapping[str, str]) -> dict[str, float]:
    """Favour an option for the words that the text shares with it and with few others."""
    words = {name: content_words(f"{name} {about}") for name, about in options.items()}
    evidence = dict.fromkeys(options, 1.0)
    for word in content_words(text):
        owners = [name for name in options if word in words[name]]
        for name in owners:
            evidence[name] *= _SHARED_WORD ** (1 / len(owners))
    return evidence


def _chances(
    session: Session, prompt: Prompt, names: list[str], said: str = ""
) -> dict[str, float]:
    """Follow the reply a token at a time, until the names that began alike have parted."""
    chances = dict.fromkeys(names, 0.0)
    shared: list[tuple[float, str, list[str]]] = []
    for token, chance in session.guess(Prompt(prompt.messages, start=prompt.start + said)):
        begun = (said + token).lstrip().lower()
        alike = [name for name in names if begun and token and name.lower().startswith(begun)]
        if len(alike) > 1:
            shared.append((chance, token, alike))
        elif alike:
            chances[alike[0]] += chance
        elif said.lstrip() in chances:  # a name that is the start of another has ended
            chances[said.lstrip()] += chance
    for rank, (chance, token, alike) in enumerate(sorted(shared, reverse=True)):
        follow = rank == 0 and chance > 0.1
        parts = _chances(session, prompt, alike, said + token) if follow else {}
        total = sum(parts.values())
        for name in alike:
            chances[name] += chance * (parts[name] / total if total else 1 / len(alike))
    return chances


def _menu(options: Mapping[str, str]) -> str:
    lines = [f"{name}: {about}" for name, about in options.items()]
    return "\n".join(["Sort each message into a category.", *lines, f"{OTHER}: Anything else"])


def _elsewhere(options: Mapping[str, str]) -> list[str]:
    covered = content_words(" ".join([*options, *options.values()]))
    return [example for example in _ELSEWHERE if not covered & content_words(example)]


def _as_dialogue(text: str, options: Mapping[str, str]) -> Prompt:
    others = [(example, OTHER) for example in _elsewhere(options)[:4]]
    own = [(about, name) for name, about in options.items()]
    examples = [pair for pairs in zip_longest(own, others) for pair in pairs if pair]
    turns = [(f"Message: {message}", f"Category: {name}") for message, name in examples]
    return Prompt(lesson(_menu(options), turns, f"Message: {text}"), start="Category:")


def _as_list(text: str, options: Mapping[str, str]) -> Prompt:
    columns = [
        [(part.strip(), name) for part in re.split(r"[:,;.]| and ", about) if part.strip()][:5]
        for name, about in options.items()
    ]
    columns.append([(example, OTHER) for example in _elsewhere(options)[-5:]])
    examples = "".join(
        f'Message: "{pair[0][0].upper()}{pair[0][1:]}"\nCategory: {pair[1]}\n\n'
        for row in zip_longest(*columns)
        for pair in row
        if pair
    )
    return Prompt(
        [("system", _menu(options)), ("user", "Sort these messages.")],
        start=f'{examples}Message{STABLE}: "{text}"\nCategory:',
    )
