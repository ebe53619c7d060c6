"""The CUDA back ends. None of this has run on a GPU: `docs/fused-rnn.md` says what is tested."""
