"""Errors, files, logging, worker pools and profiling. Nothing here is specific to sign language."""
