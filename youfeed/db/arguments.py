"""The values of a statement that is put together from pieces."""


class Arguments(list[object]):
    def bind(self, value: object, kind: str) -> str:
        """Adds a value, and returns the SQL that stands for it."""
        self.append(value)
        return f"${len(self)}::{kind}"
