"""Running backbones on a device, at a precision that has been checked."""
