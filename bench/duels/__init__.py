"""Workloads that need no broker. Each sets txflow against one baseline, and times whole runs."""
