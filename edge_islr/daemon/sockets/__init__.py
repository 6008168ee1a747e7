"""The public socket and its keys, the control socket, and the messages between the processes."""
