"""All that is particular to Neural Monkey and TensorFlow: their spellings and checkpoints."""
