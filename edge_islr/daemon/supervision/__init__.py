"""The supervisor, which starts the stages, replaces those that fail, and reloads them."""
