"""Messages, sockets and processes."""
