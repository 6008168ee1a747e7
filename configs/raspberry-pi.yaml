# A Raspberry Pi with a camera module:  edge-islr run --config raspberry-pi.yaml
# docs/running.md has the set-up, and docs/config.md explains every key.

# A camera module's /dev/video0 delivers raw sensor data, so the image is read through libcamera.
source: >-
  libcamerasrc
  ! video/x-raw,format=NV12,width=640,height=480,framerate=30/1
