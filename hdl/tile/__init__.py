"""Tile DMA and L2."""
