"""The command line. Commands import what they need when they run, so that each starts quickly."""

import os

# The matrices are small, and OpenBLAS's idle threads spin. Child processes inherit this.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
