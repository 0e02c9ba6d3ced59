"""The cycle and area models of our RTL."""
