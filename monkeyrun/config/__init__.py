"""The INI language: its syntax, and the building of objects from its sections."""
