"""`make demo-kafka`: examples/orders.yaml on real servers."""
