"""Regular expressions that are compiled on first use.

Compiling all of them would be a tenth of every command's start-up, and most commands use few.
"""

import re
from typing import Any, AnyStr, cast


def pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """As `re.compile`, for a module's constants. Use its methods, and not those of `re`."""
    return cast(re.Pattern[AnyStr], _Uncompiled(source, flags))


class _Uncompiled:
    def __init__(self, source: str | bytes, flags: int) -> None:
        self.pattern = source
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        # Python comes here only for what is missing, so later calls go straight to the method.
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)
        return value
