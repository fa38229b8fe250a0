"""The Zarr store: its format, its reader and its writer."""
