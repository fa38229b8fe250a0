"""Self-contained HTML reports of a head and of a sweep, and their plots as files for a paper."""
