"""A fake of `gst-launch-1.0 nvarguscamerasrc ...`, as public reports of JetPack describe it.

It connects to a socket in the directory $ARGUS_DIRECTORY. If that fails, it prints an error and exits with 0.
If it is killed, it leaves the file `camera-in-use` there, as a killed client can leave the camera unusable.
"""

import os
import select
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

NO_CAMERA_MESSAGE = (
    "Error generated. /dvs/git/dirty/git-master_linux/multimedia/nvgstreamer/gst-nvarguscamera/"
    "gstnvarguscamerasrc.cpp, execute:751 No cameras available"
)

os.chdir(os.environ["ARGUS_DIRECTORY"])
interrupted = []
signal.signal(signal.SIGINT, lambda *_: interrupted.append(True))
argus = socket.socket(socket.AF_UNIX)
if argus.connect_ex("argus_socket"):
    print(NO_CAMERA_MESSAGE, file=sys.stderr)
    sys.exit(0)
Path("camera-in-use").touch()
with suppress(ConnectionError), open(int(sys.argv[-1].removeprefix("fd=")), "wb", buffering=0) as output:
    output.write(b"YUV4MPEG2 C420 W64 H48 Ip F15:1 A1:1\n")
    while not interrupted and not select.select([argus], [], [], 1 / 15)[0]:
        output.write(b"FRAME\n" + bytes([128]) * (64 * 48 * 3 // 2))
Path("camera-in-use").unlink()
