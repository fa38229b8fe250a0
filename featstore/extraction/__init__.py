"""Running backbones over files: what to do, the overlapped pipeline, and the two ways to call it."""
