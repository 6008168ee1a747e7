"""Fingerspelling: a handshape model for each time step, and a sequence decoder for each entry."""
