"""Queries in PostgreSQL, whose stemmer made the entries' `words`."""

from collections.abc import Sequence

from youfeed.db.arguments import Arguments
from youfeed.db.database import Connection, Pool
from youfeed.entries.rules.search import Search, Term, parse, words_of
from youfeed.entries.store.stems import stems_of

# Of `entries e`, for `Search.matches`.
STEMS = "tsvector_to_array(e.words)"


async def searches(db: Pool | Connection, queries: Sequence[str]) -> list[Search]:
    """Raises `OverLimit` for a query that is too long, and nothing for any other."""
    parsed = [parse(query) for query in queries]
    words = {word for query in parsed for word in words_of(query)}
    stems = await stems_of(db, words) if words else {}
    return [Search.of(query, stems) for query in parsed]


def matches(search: Search, arguments: Arguments, entry: str = "e") -> str:
    """SQL for whether the row `entry` matches, in a form that the index of words serves."""

    def has(*any_of: str) -> str:
        # The index is quicker at several queries than at one that joins them with "|".
        return f"{entry}.words @@ ANY({arguments.bind(any_of, 'tsquery[]')})"

    def holds(term: Term) -> str:
        tests = [has(_all_of(term.stems))] if term.stems else []
        for pattern in term.patterns:
            bound = arguments.bind(pattern, "text")
            tests.append(f"({entry}.title ~ {bound} OR {entry}.summary ~ {bound}) IS TRUE")
        return f"{'NOT ' * term.is_excluded}({' AND '.join(tests)})"

    # Stems alone settle most alternatives, and those make one comparison together.
    settled, tests = [], []
    for terms in search.alternatives:
        if any(term.patterns for term in terms):
            cheap_first = sorted(terms, key=lambda term: (bool(term.patterns), not term.stems))
            tests.append(" AND ".join(map(holds, cheap_first)))
        else:
            settled.append(" & ".join(f"{'!' * t.is_excluded}({_all_of(t.stems)})" for t in terms))
    if settled:
        tests.insert(0, has(*settled))
    return f"({' OR '.join(tests) or 'false'})"


def _all_of(stems: Sequence[str]) -> str:
    # A stem has only letters and digits.
    return " & ".join(f"'{stem}'" for stem in stems)
