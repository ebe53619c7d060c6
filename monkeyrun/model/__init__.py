"""The interfaces between parts, the input sequences, and the views."""
