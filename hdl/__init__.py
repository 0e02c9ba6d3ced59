"""The engine in Amaranth. The folders follow the block diagram."""
