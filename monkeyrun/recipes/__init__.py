"""What `monkeyrun init` writes: for each task, a look at the data and an INI file to fit it."""
