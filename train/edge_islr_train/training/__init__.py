"""Training, calibration and ONNX export of a classifier network."""
