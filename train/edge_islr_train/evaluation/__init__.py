"""Evaluation of a model or a recipe on clips and on streams, and its reports."""
