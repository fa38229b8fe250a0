"""What a head computes. Written once: it runs in NumPy to predict and in torch to train."""
