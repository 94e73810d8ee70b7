"""The compiled loops of inference, each over one block. Begin with `recursion`."""
