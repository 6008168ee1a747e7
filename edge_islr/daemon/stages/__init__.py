"""The capture, landmarks and classifier processes. Each is a short loop around a core."""
