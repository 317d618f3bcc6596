"""The first 3-D method, which the model files of release 0.1.0 hold. What it computes must never change."""
