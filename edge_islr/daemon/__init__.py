"""The three stages as processes, their supervisor, and the sockets between them."""
