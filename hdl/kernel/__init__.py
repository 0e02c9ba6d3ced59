"""Kernel DMA, coefficient expansion and KMem."""
