"""From labels and a store to training examples, groups and splits."""
