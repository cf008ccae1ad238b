"""Ready-made layers in place of torch.nn's."""
