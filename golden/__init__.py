"""The bit-exact numpy model, from one multiply up to a whole program."""
