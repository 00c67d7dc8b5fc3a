"""What is particular to training segmentation."""
