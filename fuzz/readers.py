"""Fuzzes one reader: python -m fuzz.readers READER [CORPUS_FOLDER…] [libFuzzer options]"""

import sys
from functools import partial

import atheris


def main() -> None:
    with atheris.instrument_imports(include=["youfeed", "protego"]):
        from fuzz.checks import READERS, check

    if len(sys.argv) < 2 or sys.argv[1] not in READERS:
        sys.exit(f"{__doc__}\nREADER is one of: {', '.join(READERS)}")
    atheris.Setup([sys.argv[0], *sys.argv[2:]], partial(check, sys.argv[1]))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
