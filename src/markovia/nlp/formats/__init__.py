"""Corpus files: `treebanks` reads and writes every format, and `conllu` holds that of CoNLL-U."""
