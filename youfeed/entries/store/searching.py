"""Queries in PostgreSQL."""

from youfeed.db.arguments import Arguments
from youfeed.entries.rules.search import Search

# Of `entries e`.
STEMS = "tsvector_to_array(e.words)"


def matches(search: Search, arguments: Arguments, entry: str = "e") -> str:
    """SQL for whether the row `entry` matches, in a form that the index of words serves.

    The query is all in the arguments, so a long one costs no more to plan than a short one.
    """
    # The index is quicker at several queries than at one that joins them with "|".
    has_stems = f"{entry}.words @@ ANY({arguments.bind(search.tsqueries, 'tsquery[]')})"
    if not search.with_phrases:
        return f"({has_stems})"
    return f"""({has_stems} AND EXISTS (
        SELECT FROM jsonb_to_recordset({arguments.bind(search.with_phrases, "text")}::jsonb)
            AS wanted (stems tsquery, phrases text[], not_phrases text[])
        WHERE {entry}.words @@ stems AND {entry}.wording LIKE ALL(phrases)
          AND {entry}.wording NOT LIKE ALL(not_phrases)
    ) IS TRUE)"""
