"""Augmentation, synthesis, training and evaluation. Only `training` and `pretraining` need PyTorch."""

import os

import edge_islr  # noqa: F401  (switches dependencies' telemetry off before any of them loads)

# Huge pages spare PyTorch a page fault for every 4 KiB of each activation: about a quarter of a step.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
# By default a thread spins for milliseconds while it waits, which on a busy machine slows training tenfold.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
