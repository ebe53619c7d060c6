"""Many runs: making them, and comparing them."""
