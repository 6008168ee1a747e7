publish: tcp://127.0.0.1:5571
backend: onnxruntime
camera:
  width: 1280
  region:
    left: 0.1
recognition:
  buffer_seconds: 6.0
model: trained.onnx
