"""Training image encoders whole, from the images in a store. This is the one place where an encoder learns."""

from heads.finetune.train import finetune

__all__ = ["finetune"]
