"""One interface for running an ONNX network, with one module per runtime."""
