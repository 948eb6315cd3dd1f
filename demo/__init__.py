"""`make demo`: examples/orders.yaml on real servers, through several kills, with an audit at the end."""
