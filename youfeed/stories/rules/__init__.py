"""The grouper. It is given headlines and their times, and does no I/O."""
