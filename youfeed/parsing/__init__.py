"""Pure readers and writers: bytes in, values out, and no error but `FormatError`."""
