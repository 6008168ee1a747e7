"""TCP keepalives, which detect a half-open connection, as after a power loss on the peer's machine."""

import zmq

# A dead peer is detected after 10 + 3 × 5 s. Linux's defaults for the last two add 75 s × 9.
IDLE_S = 10
PROBE_INTERVAL_S = 5
PROBE_COUNT = 3


def enable_keepalive(socket: zmq.Socket) -> None:
    socket.tcp_keepalive = 1
    socket.tcp_keepalive_idle = IDLE_S
    socket.tcp_keepalive_intvl = PROBE_INTERVAL_S
    socket.tcp_keepalive_cnt = PROBE_COUNT
