"""The verbs, for segmentation."""
