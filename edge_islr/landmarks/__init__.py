"""Landmark tracking: from an image to the 543 landmarks of the signer in it."""
