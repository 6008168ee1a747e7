"""Sessions: each client's context, sequence numbers and signs to replay, whatever its transport."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from typing import Any, get_args

from edge_islr.daemon.sockets.context_requests import (
    DEFAULT_DESCRIPTION,
    ContextDescription,
    describe_context,
)
from edge_islr.daemon.sockets.publisher import MAX_REPLAY_SIGNS, PublishCallback, Publisher
from edge_islr.recognition.context import resolve_context
from edge_islr.recognition.spelling.context import Alphabet
from edge_islr.utils.errors import BadInput, Failure

MAX_CONTEXTS = 8  # Distinct ones besides the default. Each has a decoder in the classifier stage.
MAX_SESSIONS = 256  # Disconnected sessions are evicted to make room, the oldest first.

Message = dict[str, Any]


@dataclass
class Session:
    send_message: PublishCallback
    expected_labels: tuple[str, ...] | None = None
    """It is empty for a session that spells."""
    description: ContextDescription = DEFAULT_DESCRIPTION
    """While the client is disconnected it is the default, whose expected signs are stored for a replay."""
    connections: set[Hashable] = field(default_factory=set)
    sequence_numbers: Counter[str] = field(default_factory=Counter)
    visit_signs: deque[Message] = field(default_factory=lambda: deque(maxlen=MAX_REPLAY_SIGNS))

    def is_expected(self, label: str) -> bool:
        return self.expected_labels is None or label in self.expected_labels

    def assign_sequence_number(self, topic: str, message: Message) -> Message:
        self.sequence_numbers[topic] += 1
        return message | {"seq": self.sequence_numbers[topic] - 1}


class SessionRegistry:
    def __init__(
        self,
        publisher: Publisher,
        get_labels: Callable[[], Collection[str]],
        send_command: Callable[..., None],
        get_alphabets: Callable[[], Collection[Alphabet]] = lambda: get_args(Alphabet),
    ) -> None:
        """`send_command` reaches the classifier stage, which decides which sessions get each event."""
        self._publisher = publisher
        self._get_labels = get_labels
        self._get_alphabets = get_alphabets
        self._send_command = send_command
        self._sessions: dict[str, Session] = {}
        self._context_signs: deque[tuple[ContextDescription, Message]] = deque(maxlen=MAX_REPLAY_SIGNS)
        publisher.publish_callbacks.append(self._clear_if_visit_ended)

    def dump_descriptions(self) -> dict[str, Message]:
        """Return each session's context by its token, for a classifier stage that is starting."""
        return {token: session.description.model_dump() for token, session in self._sessions.items()}

    def set_context(
        self, token: str, connection: Hashable, description: ContextDescription, send_message: PublishCallback
    ) -> Session:
        """Create or resume the session `token` for `connection`, and set its context.

        Raises BadInput for an invalid context, and Failure beyond a limit. Then nothing has changed.
        """
        if description.spell and description.spell not in self._get_alphabets():
            raise BadInput(
                f"The handshape model has no {description.spell}. Train it with recordings of them, "
                "or remove `recognition.handshape_model` from the config."
            )
        labels = resolve_context(description.expect, self._get_labels())
        description = describe_context(
            None if labels is None else sorted(labels),
            description.spell,
            description.candidates,
            description.length,
        )
        others = {session.description for other, session in self._sessions.items() if other != token}
        if len((others | {description}) - {DEFAULT_DESCRIPTION}) > MAX_CONTEXTS:
            raise Failure(
                f"The daemon already serves {MAX_CONTEXTS} different contexts, which is its limit. "
                "Close another subscriber, or use the same context as one."
            )
        session = self._sessions.get(token) or self._create_session(token, description, send_message)
        session.connections.add(connection)
        session.expected_labels = _get_expected_labels(description)
        self._set_description(token, description)
        return session

    def disconnect_session(self, token: str, connection: Hashable) -> None:
        session = self._sessions.get(token)
        if session and connection in session.connections:
            session.connections.remove(connection)
            if not session.connections:
                self._sessions[token] = self._sessions.pop(token)  # The order is that of eviction.
                self._set_description(token, DEFAULT_DESCRIPTION)

    def deliver_event(self, topic: str, fields: Message, tokens: Collection[str], *, is_public: bool) -> None:
        message = self._publisher.build_message(0, fields)
        is_replayable = topic == "sign" and self._publisher.in_visit
        sessions = self._list_sessions(tokens, alphabet=None)
        if is_replayable and sessions and not is_public:
            self._context_signs.append((sessions[0].description, message))
        for session in sessions:
            if session.connections or (is_replayable and session.is_expected(fields["label"])):
                numbered = session.assign_sequence_number(topic, message)
                if is_replayable:
                    session.visit_signs.append(numbered)
                if session.connections:
                    session.send_message(topic, numbered)

    def deliver_spelling_event(self, topic: str, fields: Message, tokens: Collection[str]) -> None:
        """Nothing is stored for a replay, since the event may contain candidates."""
        if self._publisher.in_visit:
            message = self._publisher.build_message(0, fields)
            for session in self._list_sessions(tokens, fields["alphabet"]):
                session.send_message(topic, session.assign_sequence_number(topic, message))

    def _list_sessions(self, tokens: Collection[str], alphabet: str | None) -> list[Session]:
        """Omit the sessions that have changed their kind of context since the stage reported the event."""
        sessions = filter(None, map(self._sessions.get, tokens))
        return [session for session in sessions if session.description.spell == alphabet]

    def _create_session(
        self, token: str, description: ContextDescription, send_message: PublishCallback
    ) -> Session:
        if len(self._sessions) >= MAX_SESSIONS:
            evicted = next((key for key, session in self._sessions.items() if not session.connections), None)
            if evicted is None:
                raise Failure(f"The daemon already has {MAX_SESSIONS} sessions. Close another subscriber.")
            del self._sessions[evicted]
            self._send_command(session=evicted, description=None)
        session = self._sessions[token] = Session(send_message, _get_expected_labels(description))
        signs = [sign for key, sign in self._context_signs if key == description != DEFAULT_DESCRIPTION]
        signs += [
            sign
            for sign in self._publisher.visit_signs
            if not any(sign["start"] < other["end"] and other["start"] < sign["end"] for other in signs)
        ]
        for sign in sorted(signs, key=lambda sign: sign["start"]):
            if session.is_expected(sign["label"]):
                session.visit_signs.append(session.assign_sequence_number("sign", sign))
        return session

    def _set_description(self, token: str, description: ContextDescription) -> None:
        self._sessions[token].description = description
        self._send_command(session=token, description=description.model_dump())

    def _clear_if_visit_ended(self, topic: str, _: Message) -> None:
        if topic == "visit_ended":
            self._context_signs.clear()
            for session in self._sessions.values():
                session.visit_signs.clear()


def _get_expected_labels(description: ContextDescription) -> tuple[str, ...] | None:
    return () if description.spell else description.expect
