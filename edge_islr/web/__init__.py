"""The optional loopback HTTP server: health, metrics, server-sent events, feedback and the console."""
