"""Stores the events on which apps give feedback, and teaches the model from them."""
