"""Scoring audio or a store with a head, and writing the answers."""
