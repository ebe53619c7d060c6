"""The loop, and what it reads, writes and reports."""
