"""PyTorch modules, usable with nothing else of fieldsense."""
