"""Whether a thread's next request answers what its last run has asked, and how."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from retinue.core.errors import InputError
from retinue.core.events import AskedWhich, QuestionAnswered
from retinue.core.files import File
from retinue.core.order import Order
from retinue.core.record import RunRecord
from retinue.core.run import Question
from retinue.core.text import one_line
from retinue.core.wording import Wording, fill
from retinue.core.yes_or_no import yes_or_no
from retinue.engine.user_answers import answers_by_id, read_answer

_MOST_LISTED = 20


class Reply(NamedTuple):
    """Either `answers`, with the files that came along, or `which`."""

    answers: Sequence[QuestionAnswered] = ()
    files: Sequence[File] = ()
    which: AskedWhich | None = None


def reply_to(
    record: RunRecord,
    questions: Sequence[Question],
    order: Order,
    by: str | None,
    *,
    may_approve: bool,
    unseen: Collection[str] = (),
) -> Reply | None:
    """Read a request as answers to some of `questions`, or return None if it starts a run.

    `unseen` are the ids of the questions that were asked after it was sent.
    """
    own = {q.id: q for q in questions if not q.explicit and (may_approve or q.kind != "approval")}
    if not own or order.stop or order.result_type not in (None, record.started.result_type):
        return None
    if order.history is not None:  # it follows another history than the one that asked
        return None
    text, files = order.request, order.files
    if (earlier := record.asked_which) and (picked := _picked(text, [*own])):
        said, files = {picked: earlier.said}, [*earlier.files, *files]
    else:
        named = _named(text, record, len(own))
        said = {id: words for id, words in named.items() if id in own}
        if not said and any(question.id in named for question in questions):
            return None  # it is for a question that waits for someone else
        if not said and (named or len(own) > 1):
            return Reply(which=_which(record, [*own.values()], order))
        said = said or dict.fromkeys(own, text)
    if any(id in unseen for id in said):
        return Reply(which=_which(record, [*own.values()], order))
    try:
        answers = [in_plain_words(own[id], said[id], by, record.wording, files) for id in said]
    except InputError:  # as when a graph allows no such decision
        return None
    return Reply([each.model_copy(update={"request_id": order.id}) for each in answers], files)


def in_plain_words(
    question: Question, words: str, by: str | None, wording: Wording, files: Sequence[File] = ()
) -> QuestionAnswered:
    """Read words as an answer. If they are no clear yes or no, they withdraw an approval."""
    decision = yes_or_no(words, wording) if question.kind == "approval" else None
    if decision is not None:
        return read_answer(question, {"decision": decision}, by, wording)
    if files:
        words += f"\n(Attached files: {one_line(', '.join(file.path for file in files), 2_000)})"
    given = {"decision": "withdraw", "reason": words} if question.kind == "approval" else words
    return read_answer(question, given, by, wording)


def _named(text: str, record: RunRecord, open_ones: int) -> dict[str, str]:
    """Split a text into answers by id. Closed questions count, so no resent answer goes astray."""
    if open_ones > 1:  # a phone writes "Q2: yes"; with one open, "Q2" is likelier a quarter
        text = re.sub(r"(?m)^Q(?=\d+\s*[:：=])", "q", text)
    return answers_by_id(text, [*record.questions])


def _picked(text: str, ids: Sequence[str]) -> str | None:
    """The question that a text such as "q2" or "2" names."""
    named = "q" + text.strip(" \n.:").casefold().removeprefix("q")
    return named if named in ids else None


def _which(record: RunRecord, questions: Sequence[Question], order: Order) -> AskedWhich:
    listed = "\n".join(f"{q.id}: {one_line(q.text, 300)}" for q in questions[:_MOST_LISTED])
    text = fill(record.wording.which_question, questions=listed)
    return AskedWhich(said=order.request, files=order.files, text=text, request_id=order.id)
