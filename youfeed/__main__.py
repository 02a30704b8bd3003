"""The `youfeed` program."""

import gc


def main() -> None:
    # What imports make lives for good, so looking for garbage among it would only slow the start.
    gc.disable()
    from youfeed import cli

    gc.freeze()
    gc.enable()
    cli.main()


if __name__ == "__main__":
    main()
