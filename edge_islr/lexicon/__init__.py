"""Signs from a published lexicon of avatar animations, as landmarks."""
