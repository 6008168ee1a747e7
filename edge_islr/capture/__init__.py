"""Reads timestamped frames from cameras, streams, files and the avatar, and writes videos."""
