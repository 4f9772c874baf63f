"""Ask the model for a query."""

from retinue.models.local.english import says
from retinue.models.local.prompt import STABLE, Prompt, clip, lesson
from retinue.models.local.queries.assembly import Unsound, assemble
from retinue.models.local.queries.catalog import Catalog
from retinue.models.local.queries.grammar import DECLINE, grammar
from retinue.models.local.queries.question import Question
from retinue.models.local.runtime import Session

_DRAFTS = 3
_BEYOND_THE_GRAMMAR = r"percent\w*|ratio|proportion|fraction|difference|median"

_SYSTEM = (
    "You translate questions into SQL. Write every column as table.column and leave out joins. "
    f"If the question has nothing to do with the tables, say {DECLINE}."
)
_EXAMPLES = [
    (
        "Tables:\n"
        "hotel(hotel_id, name, town, stars)\n"
        "room(room_id, hotel_id, floor_area, nightly_rate)\n"
        "guest(guest_id, name, phone, nationality)\n"
        "booking(booking_id, guest_id, room_id, booked_on, amount)\n\n"
        "Question: How many visitors are Swiss?",
        "SELECT COUNT(guest.guest_id) FROM guest WHERE guest.nationality = 'Swiss'",
    ),
    (
        "Question: Who has paid us the most?",
        "SELECT guest.name FROM guest ORDER BY SUM(booking.amount)",
    ),
    ("Question: Order me a taxi.", DECLINE),
    (
        "Question: Where did Ana Ruiz stay?",
        "SELECT hotel.name FROM hotel WHERE guest.name = 'Ana Ruiz'",
    ),
    (
        "Question: What is the biggest room?",
        "SELECT room.room_id FROM room ORDER BY room.floor_area",
    ),
    (
        "Question: How much did the Ritz earn?",
        "SELECT SUM(booking.amount) FROM booking WHERE hotel.name = 'Ritz'",
    ),
    ("Question: How high is Mount Everest?", DECLINE),
    (
        "Question: What is the most popular town?",
        "SELECT hotel.town FROM hotel ORDER BY COUNT(booking.booking_id)",
    ),
]


def first_query(
    session: Session, question: str, catalog: Catalog, plotted: bool = False
) -> str | None:
    """None if the question is not about this database."""
    if says(question, _BEYOND_THE_GRAMMAR) and not plotted:
        return free_query(session, question, catalog, [])
    read = Question.read(question, catalog, plotted)
    messages = lesson(_SYSTEM, _EXAMPLES, _ask(question, catalog))
    banned: set[str] = set()
    for _ in range(_DRAFTS):
        draft = session.think(Prompt(messages, grammar=grammar(read, banned), most_tokens=200))
        if draft == DECLINE:
            return None
        if not draft:
            break
        try:
            return assemble(draft, read)
        except Unsound as flaw:
            banned.add(flaw.measure)
    return free_query(session, question, catalog, [])


def free_query(
    session: Session, question: str, catalog: Catalog, failures: list[tuple[str, str]]
) -> str:
    """Ordinary SQL with no grammar, having seen the queries that failed and why."""
    messages = [
        ("system", "You translate questions into SQLite queries."),
        ("user", _ask(question, catalog)),
    ]
    for query, error in failures:
        messages += [("assistant", query), ("user", f"{clip(error, 600)}\nCorrect the query.")]
    prompt = Prompt(messages, start="SELECT", most_tokens=200, stop=[";", "\n\n", "```"])
    return " ".join(f"SELECT {session.think(prompt)}".split("\n"))


def _ask(question: str, catalog: Catalog) -> str:
    tables = catalog.outline(catalog.tables)
    hints = "".join(f"Note: {' or '.join(forms)}\n" for forms in catalog.mentions.values())
    return f"Tables:\n{tables}\n\n{STABLE}{hints}Question: {clip(question, 1500)}"
