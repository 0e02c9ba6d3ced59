"""Files: programs (.hwx, .anec and listings), arrays, pictures and labels, and fetching them."""
