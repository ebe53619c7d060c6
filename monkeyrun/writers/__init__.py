"""Writers, which save the items of an output series."""
