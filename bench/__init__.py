"""txflow against its tuned Java peers, on the same servers and the same input."""
