"""Audio files in, windows of samples out."""
