"""Fitting a trained model's confidence and threshold to real clips, and quantising it to INT8."""
