"""Fitting heads, and judging them on recordings that they have not seen."""
