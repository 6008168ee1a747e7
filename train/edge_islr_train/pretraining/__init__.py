"""Pretraining of the sign encoder: corpus, network, training loop and confidence model."""
