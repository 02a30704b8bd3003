"""The values of a statement that is put together from pieces."""

from collections.abc import Iterable


class Arguments(list[object]):
    def __init__(self, values: Iterable[object] = ()) -> None:
        super().__init__(values)
        self._bound: dict[tuple[int, str], str] = {}

    def bind(self, value: object, kind: str) -> str:
        """Returns the SQL that stands for a value. One that is bound twice is sent once."""
        if (key := (id(value), kind)) not in self._bound:
            self.append(value)
            self._bound[key] = f"${len(self)}::{kind}"
        return self._bound[key]
