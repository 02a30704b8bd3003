"""The names that users give to feeds and folders. A folder is known by its full name."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import chain

from youfeed.display import printable
from youfeed.errors import OverLimit, UsageError
from youfeed.parsing.types import MAX_FOLDERS as MAX_FOLDERS_OF_A_FEED

# With its spaces, so that "Cronaca/Roma" and "24/7" are plain names.
SEPARATOR = " / "
MAX_NAME_LENGTH = 500
MAX_DEPTH = 10
MAX_FOLDERS = 1000

Path = tuple[str, ...]


def title(text: str | None) -> str | None:
    """A blank title is none."""
    return _name(text or "") or None


def paths(folders: Sequence[str]) -> list[Path]:
    """A subscription's folders, as they are stored."""
    check_folders_of_a_feed(folders)
    return list(dict.fromkeys(map(path, folders)))


def check_folders_of_a_feed(folders: Sized) -> None:
    if len(folders) > MAX_FOLDERS_OF_A_FEED:
        raise OverLimit(
            "too_many_folders", f"A feed may be in at most {MAX_FOLDERS_OF_A_FEED} folders."
        )


def path(folder: str) -> Path:
    names = tuple(map(_name, folder.split(SEPARATOR)))
    if not all(names):
        raise UsageError("A folder needs a name, and so does each that it is nested in.")
    if len(names) > MAX_DEPTH:
        raise OverLimit("folder_too_deep", f"Folders may be nested at most {MAX_DEPTH} deep.")
    return names


def check_folders(before: Mapping[int, list[str]], after: Mapping[int, list[str]]) -> None:
    """A user whom an operator's import took past the limit may still tidy up."""
    had, has = (len(with_parents(chain(*filed.values()))) for filed in (before, after))
    if has > max(had, MAX_FOLDERS):
        raise OverLimit("too_many_folders", f"A user may have at most {MAX_FOLDERS:,} folders.")


def full_names(stored: Iterable[Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(map(SEPARATOR.join, stored)))


def is_within(folder: str, outer: str) -> bool:
    return f"{folder}{SEPARATOR}".startswith(f"{outer}{SEPARATOR}")


def is_in(folders: Iterable[str], outer: str) -> bool:
    """Whether a feed with these folders shows in `outer`, however that is spaced."""
    return any(is_within(folder, _tidy(outer)) for folder in folders)


def with_parents(folders: Iterable[str]) -> set[str]:
    nested = [folder.split(SEPARATOR) for folder in folders]
    return {SEPARATOR.join(names[: depth + 1]) for names in nested for depth in range(len(names))}


def _tidy(text: str) -> str:
    return " ".join(text.split())


def _name(text: str) -> str:
    name = _tidy(text)
    if len(name) > MAX_NAME_LENGTH:
        raise OverLimit("name_too_long", f"A name may have at most {MAX_NAME_LENGTH} characters.")
    if printable(name) != name:
        raise UsageError("A name cannot hold control characters.")
    return name
