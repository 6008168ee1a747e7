"""Few-shot enrollment: recording signs and adding them to a model as exemplars, without training."""
