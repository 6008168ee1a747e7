"""Random transforms of signs, and generated negatives."""
