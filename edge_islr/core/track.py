"""The tracker's statement of who is in a frame. It identifies nobody outside one visit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Track:
    id: int
    """Changes whenever the tracker cannot be sure that it follows the same person, and is never reused."""
