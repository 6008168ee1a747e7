"""The skeleton, landmark clips and their file formats, labels and the config."""
