"""Training image encoders whole, from the images in a store. This is the one place where an encoder learns."""

from heads.finetune.train import DEFAULT_EPOCHS, finetune

__all__ = ["DEFAULT_EPOCHS", "finetune"]
