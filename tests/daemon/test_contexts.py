"""Contexts: their transport, their privacy, and the handover between them."""

import asyncio
import json
import os
import shutil
import signal
from contextlib import ExitStack, closing
from itertools import islice
from unittest.mock import Mock
from urllib.parse import quote

import pytest
import zmq

from edge_islr.api import BadInput, Failure, SignEvent, Subscriber
from edge_islr.core.config import Config
from edge_islr.daemon.sockets.context_requests import (
    MAX_DESCRIPTION_BYTES,
    ContextDescription,
    build_subscriptions,
    encode_description,
)
from edge_islr.daemon.sockets.publisher import Publisher
from edge_islr.daemon.sockets.wire import receive_message, send_message
from edge_islr.daemon.stages.event_router import EventRouter
from edge_islr.daemon.supervision.session_requests import SubscriptionRequests
from edge_islr.daemon.supervision.sessions import MAX_CONTEXTS, SessionRegistry
from edge_islr.recognition.prediction import Guess
from edge_islr.recognition.spotter import Event
from edge_islr.web.events import CLIENT_PATH
from helpers import (
    SUBSCRIBER,
    find_free_endpoint,
    parse_json_lines,
    read_endpoint,
    read_next_message,
    run_cli,
    run_expecting_error,
    start_process,
    wait_until,
)
from synthetic import LABEL_CYCLE
from web_client import fetch_url, iter_server_events, start_web_daemon

TOKEN = "t" * 16
MENU = frozenset(["a", "b"])
NODE_SCRIPT = """
const { Subscriber } = await import(process.argv[1]);
const labels = ["olá", "maçã", "sim"];
const subscriber = new Subscriber(process.argv[2]);
const refusal = await subscriber.expect(["ola"]).catch((error) => error.message);
const signs = [];
subscriber.on("sign", async (event) => {
  signs.push([event.seq, event.label]);
  if (signs.length < 3) return subscriber.expect([labels[(labels.indexOf(event.label) + 1) % 3]]);
  await subscriber.confirm(event);
  console.log(JSON.stringify({ refusal, signs, labels: subscriber.labels }));
  subscriber.close();
});
"""


@pytest.fixture
def publisher():
    with (
        zmq.Context() as context,
        closing(Publisher(context, Config(publish=find_free_endpoint()))) as publisher,
    ):
        context.linger = 0
        yield publisher


def connect_client(publisher, *frames):
    """Return an XSUB socket, which filters nothing. Over inproc, its frames are queued at once."""
    endpoint = f"inproc://{os.urandom(8).hex()}"
    publisher.socket.bind(endpoint)
    client = publisher.socket.context.socket(zmq.XSUB)
    client.rcvtimeo = 10_000
    client.connect(endpoint)
    for frame in frames:
        client.send(frame)
    return client


def make_event(context, start, end, label="a"):
    return Event("sign" if label else "unknown", Guess(label, 1, [("a", 1)]), start, end, end, context)


def test_private_topics_reach_only_their_client_despite_interleaved_feedback_frames(publisher):
    private = f"@{TOKEN}/"
    topics = [private, "", "@", "sign", private[:-1]]
    with ExitStack() as stack:
        clients = [
            stack.enter_context(connect_client(publisher, b"feedback x", b"y", b"\x01" + topic.encode()))
            for topic in topics
        ]
        assert len(publisher.read_requests()) == 3 * len(topics)
        for topic in (private + "sign", "status", "sign"):
            send_message(publisher.socket, topic, {})
        received = [[] for _ in clients]
        for client, client_topics in zip(clients, received, strict=True):
            while client.poll(0):
                client_topics.append(receive_message(client)[0])
    assert received == [[private + "sign"], ["status", "sign"], [], ["sign"], []]


def test_a_context_of_5000_strings_arrives_whole_and_ends_with_its_connection(publisher):
    labels = [f"{index:040}" for index in range(5000)]
    sessions = SessionRegistry(publisher, lambda: labels, Mock())
    requests = SubscriptionRequests(publisher, sessions)

    def read_expected_labels():
        for frame in publisher.read_requests():
            requests.handle_request(frame)
        return sessions.dump_descriptions()[TOKEN]["expect"]

    parts = build_subscriptions(TOKEN, 1, encode_description(ContextDescription(expect=labels)))
    with connect_client(
        publisher, *(b"\x01" + topic for topic in [f"@{TOKEN}/".encode(), *parts[::-1]])
    ) as client:
        assert read_expected_labels() == tuple(labels)
        assert receive_message(client)[1]["refusal"] is None
    wait_until(lambda: read_expected_labels() is None)
    with pytest.raises(BadInput, match="exceeds"):
        encode_description(ContextDescription(expect=["x" * MAX_DESCRIPTION_BYTES]))


@pytest.mark.parametrize("subscription_count", [1, 3])
def test_candidates_are_dropped_with_the_last_connection_however_often_it_subscribed(
    publisher, subscription_count
):
    send_command = Mock()
    sessions = SessionRegistry(publisher, list, send_command)
    requests = SubscriptionRequests(publisher, sessions)
    endpoint = find_free_endpoint()
    publisher.socket.bind(endpoint)
    frames = []

    def read_candidates():
        for frame in publisher.read_requests():
            frames.append(frame)
            requests.handle_request(frame)
        return sessions.dump_descriptions().get(TOKEN, {}).get("candidates")

    with ExitStack() as stack:
        clients = [stack.enter_context(publisher.socket.context.socket(zmq.SUB)) for _ in range(2)]
        for client in clients:
            client.connect(endpoint)
            client.subscribe(f"@{TOKEN}/")
            client.subscribe(f'@{TOKEN}/1 {{"spell": "letters", "candidates": ["Zuleide"]}}')
            wait_until(lambda client=client: read_candidates() and client.poll(0))
            for _ in range(subscription_count - 1):
                client.subscribe(f"@{TOKEN}/")
            client.subscribe("last")
            wait_until(lambda: read_candidates() and frames[-1] == b"\x01last")
        clients[0].close()
        wait_until(lambda: read_candidates() and f"\x00@{TOKEN}/".encode() in frames)
        assert read_candidates() == ("Zuleide",)
    wait_until(lambda: read_candidates() is None)
    assert send_command.call_args.kwargs == {
        "session": TOKEN,
        "description": ContextDescription().model_dump(),
    }


def test_the_limit_counts_distinct_connected_contexts(publisher):
    labels = [str(index) for index in range(MAX_CONTEXTS + 1)]
    sessions = SessionRegistry(publisher, lambda: labels, Mock())
    for token, label in [*zip(labels[:-1], labels, strict=False), ("shared", "0")]:
        sessions.set_context(token, 1, ContextDescription(expect=[label]), Mock())
    with pytest.raises(Failure, match=f"{MAX_CONTEXTS} different contexts"):
        sessions.set_context("new", 1, ContextDescription(expect=labels[-1:]), Mock())
    sessions.disconnect_session("1", 1)
    assert sessions.set_context("new", 1, ContextDescription(expect=labels[-1:]), Mock()).connections


@pytest.mark.parametrize("label", ["a", None])
def test_a_context_that_is_behind_does_not_repeat_the_delivered_motion(label):
    router = EventRouter()
    router.update_contexts({"app": MENU}, is_signing=False)
    assert router.route_event(make_event(MENU, 1, 2)) == ["app"]
    assert router.update_contexts({"app": None}, is_signing=True) == [None]
    assert router.route_event(make_event(None, 0.8, 2.3, label)) == []
    assert router.route_event(make_event(None, 2.2, 3, label)) == ["app"]


def test_a_change_to_a_context_that_is_ahead_waits_for_the_old_contexts_event():
    router = EventRouter()
    router.update_contexts({"app": MENU}, is_signing=False)
    assert router.route_event(make_event(None, 1, 2)) == []
    assert router.update_contexts({"app": None}, is_signing=True) == [None, MENU]
    assert router.route_event(make_event(MENU, 0.9, 2.1)) == ["app"]
    assert router.update_contexts({"app": None}, is_signing=True) == [None]


@pytest.mark.slow
def test_run_prints_its_context_while_subscribers_get_their_own(write_realtime_config):
    config = write_realtime_config(LABEL_CYCLE[:3], realtime=False, wait_for_subscriber=True)
    assert "'olá'" in run_expecting_error("run", "--config", config, "--jsonl", "--expect", "ola")
    with start_process(read_endpoint(config), "sim", command=SUBSCRIBER) as plain_client:
        messages = parse_json_lines(run_cli("run", "--config", config, "--jsonl", "--expect", "maçã"))
        sign = json.loads(plain_client.stdout.readline())
    assert (sign["seq"], sign["label"]) == (0, "sim")
    events = [(m["topic"], m["seq"], m.get("label")) for m in messages if m["topic"] in ("sign", "unknown")]
    assert events == [("unknown", 0, None), ("sign", 0, "maçã"), ("unknown", 1, None)]


@pytest.mark.slow
def test_a_dialogue_over_each_transport_then_a_stage_restart_and_a_kill(write_realtime_config, tmp_path):
    settings = {"wait_for_subscriber": True, "feedback": {"folder": tmp_path / "feedback"}}
    visits = []
    statuses = []

    async def follow_dialogue(events):
        async with Subscriber(find_free_endpoint()) as idle_events:
            assert await idle_events.receive_async(0) is None
        assert [event async for event in idle_events] == []
        received = []
        for next_labels in (["maçã", "olá"], None, ["olá"], ["sim"]):
            received.append(await events.receive_async(60))
            events.expect = next_labels
        return received

    with (
        start_web_daemon(write_realtime_config, settings=settings, console=True) as (daemon, url),
        ExitStack() as stack,
    ):
        endpoint = read_endpoint(tmp_path / "live.yaml")
        refused = fetch_url(f"{url}/events?expect=maca")
        assert refused.status == 400 and "'maçã'" in json.load(refused)["message"]
        stream = stack.enter_context(fetch_url(f"{url}/events?expect={quote('maçã')}"))
        events = stack.enter_context(
            Subscriber(
                endpoint,
                expect=["olá"],
                on_visit_started=visits.append,
                on_visit_ended=visits.append,
                on_status=statuses.append,
            )
        )
        if node := shutil.which("node"):
            module = shutil.copy(CLIENT_PATH, tmp_path / "client.mjs")
            command = [node, "--input-type=module", "-e", NODE_SCRIPT]
            script = stack.enter_context(start_process(module, url, command=command))
        received = asyncio.run(follow_dialogue(events))
        assert [(event.seq, event.label) for event in received] == list(enumerate(LABEL_CYCLE[:4]))
        assert isinstance(received[0], SignEvent) and set(events.labels) == set(LABEL_CYCLE)
        events.confirm(received[-1])
        numbered = [(topic, message["seq"]) for _, topic, message in islice(iter_server_events(stream), 3)]
        assert numbered == [("unknown", 0), ("sign", 0), ("unknown", 1)]
        if node:
            result = json.loads(script.communicate(timeout=60)[0])
            first_seq, first_label = result["signs"][0]
            labels = LABEL_CYCLE[LABEL_CYCLE.index(first_label) :][:3]
            assert result["signs"] == [list(pair) for pair in enumerate(labels, first_seq)]
            assert "'olá'" in result["refusal"] and set(result["labels"]) == set(LABEL_CYCLE)
        with pytest.raises(BadInput, match="'maçã'"):
            events.expect = ["maca"]
            list(islice(events, 20))
        assert events.expect == ["sim"]

        daemon.send_signal(signal.SIGHUP)
        wait_until(lambda: events.status and events.status.model_extra["reloads"]["accepted"])
        while events.receive(0):
            pass
        reloaded = list(islice(events, 3))
        assert {event.label for event in reloaded} == {None, "sim"}
        # The client also rejects an unexpected sign, but then `seq` would be that of the `sign` topic.
        unknown_seqs = [event.seq for event in reloaded if event.topic == "unknown"]
        assert unknown_seqs == list(range(unknown_seqs[0], unknown_seqs[-1] + 1))

        os.kill(read_next_message(daemon, "status")["stages"]["classifier"]["pid"], signal.SIGKILL)
        later = list(islice((event for event in events if event.visit > 1), 4))
        unknown_seqs = [event.seq for event in later if event.topic == "unknown"]
        assert unknown_seqs == list(range(unknown_seqs[0], unknown_seqs[-1] + 1))
        assert {event.label for event in later} == {None, "sim"}
        daemon.kill()
        wait_until(lambda: not events.receive(0.1) and len(visits) % 2 == 0)
        assert visits[:4] == [1, 1, 2, 2]
        assert {"signing", "resting"} <= {status.state for status in statuses[:-1] if status}
        assert statuses[-1] is None
