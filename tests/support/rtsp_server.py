"""GStreamer's RTSP server, playing an H.264 file to the user `kiosk`. Run it with Debian's own Python.

python3 rtsp_server.py FILE PORT PASSWORD [CERTIFICATE PRIVATE_KEY]
"""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import Gio, GLib, Gst, GstRtspServer  # noqa: E402

file, port, password, *tls_files = sys.argv[1:]
Gst.init(None)
token = GstRtspServer.RTSPToken()
token.set_string("media.factory.role", "viewer")
permissions = GstRtspServer.RTSPPermissions()
for permission in ("access", "construct"):
    permissions.add_permission_for_role("viewer", f"media.factory.{permission}", True)
auth = GstRtspServer.RTSPAuth()
auth.add_basic(GstRtspServer.RTSPAuth.make_basic("kiosk", password), token)
if tls_files:
    auth.set_tls_certificate(Gio.TlsCertificate.new_from_files(*tls_files))
factory = GstRtspServer.RTSPMediaFactory()
# With an interval of -1, the parameter sets would also come between a key frame's slices, which corrupts it.
factory.set_launch(f'( filesrc location="{file}" ! qtdemux ! rtph264pay name=pay0 config-interval=1 )')
factory.set_permissions(permissions)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
server.set_auth(auth)
server.get_mount_points().add_factory("/camera", factory)
assert server.attach(None)
print("serving", flush=True)
GLib.MainLoop().run()
