"""Labelling by ear, with a model that chooses what to ask next."""
