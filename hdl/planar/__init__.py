"""The planar engine: element-wise operations and reductions."""
