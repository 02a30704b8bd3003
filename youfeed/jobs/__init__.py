"""What youfeed does, put together from the gate, the readers, the policies and the store."""
