"""Finding the segments of a store that sound like a clip."""
