"""Trains the handshape model from isolated characters, which are spliced into synthetic entries."""
