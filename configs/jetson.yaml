# A Jetson with a CSI camera:  edge-islr run --config jetson.yaml
# docs/gpu.md has the set-up, and docs/config.md explains every key.

# nvvidconv scales the picture and moves it out of the camera's memory. flip-method=2 turns it upside down.
source: >-
  nvarguscamerasrc sensor-id=0
  ! video/x-raw(memory:NVMM),width=1280,height=720,framerate=30/1
  ! nvvidconv flip-method=0
  ! video/x-raw,format=I420,width=960,height=540

model: signs.onnx

# An error, and not a silent move to the CPU, if TensorRT cannot run.
backend: tensorrt
precision: fp16
