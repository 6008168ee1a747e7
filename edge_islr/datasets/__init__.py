"""Data sets: reading every supported layout, extracting landmark clips and adding recordings."""
