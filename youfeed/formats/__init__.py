"""Pure readers: bytes in, values out, and no error but `FormatError`."""
