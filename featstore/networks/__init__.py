"""The frozen networks, in torch. Imported only to export a graph or to run on an accelerator."""
