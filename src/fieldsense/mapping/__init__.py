"""Maps of local features: making them from posed frames, and finding a frame in them."""
