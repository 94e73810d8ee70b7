"""Reading and writing files, with no knowledge of HMMs. Every write goes through `atomic`."""
