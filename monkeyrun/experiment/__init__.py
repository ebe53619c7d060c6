"""From an INI file to a model that is trained, or one that has been."""
