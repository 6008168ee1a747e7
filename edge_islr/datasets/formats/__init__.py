"""One reader for each layout of a data set on disk. `datasets.reading.read_dataset` chooses among them."""
