"""Reading and writing files, with no knowledge of HMMs.

- `streams`: a path, an example or standard input as bytes or text. `lines`: text as it arrives.
- `atomic`: the one way to write a file.
- `serialisation`: values as JSON, for model files and checkpoints.
- `tables/`: data files. `matrices` and `matrix_files`: chains from matrices and lists of edges.
"""
