"""The model file: its format, networks, migration, storage and editing."""
