"""Many heads on one test split: the grid, the papers' presets, and the results."""
