// A client of the edge-islr daemon for browsers and Node.js, with no dependencies. See docs/api.md.

const RETRY_DELAY_MS = 500;
const SILENCE_TIMEOUT_MS = 2500; // The daemon sends `status` every second.
const MAX_URL_LENGTH = 8000; // A longer context is sent as a request body.
const MAX_REMEMBERED_SIGNS = 400;

/** A refused context or feedback request. `cause` is a code, such as "invalid" or "busy". */
export class Refusal extends Error {
  name = "Refusal";
}

async function readRefusal(response) {
  const text = await response.text();
  const { cause = "invalid", message = text } = text.startsWith("{") ? JSON.parse(text) : {};
  return new Refusal(message, { cause });
}

/** Yields the `id`, `event` and `data` fields of each server-sent event. */
async function* readServerEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (pending + chunk.value).split("\n\n");
    pending = blocks.pop();
    for (const block of blocks) {
      const fields = Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s, 2)));
      if (fields.data) yield fields;
    }
  }
}

function describeContext({ expect, spell, candidates, length }) {
  if (typeof expect === "string") throw new TypeError("expect takes an array of labels, not one string");
  if (typeof candidates === "string") throw new TypeError("candidates takes an array of entries, not one string");
  return { expect: expect ? [...expect] : null, spell, candidates: candidates && [...candidates], length };
}

const normalizeLabel = (label) => label.normalize("NFC").trim().replace(/\s+/g, " ");
const countCharacters = (text) => text.normalize("NFKD").toUpperCase().match(/[\p{L}\p{N}]/gu)?.length ?? 0;

/** Whether `context` allows `result`, which is a label or a spelled entry. */
function isAllowed(result, { expect, candidates, length }) {
  const isListed = (expect ?? candidates)?.map(normalizeLabel).includes(normalizeLabel(result)) ?? true;
  return isListed && (!length || countCharacters(result) === length);
}

export class Subscriber {
  /** The latest `status` message, or null while the daemon is unreachable. */
  status = null;
  #url;
  #token = crypto.getRandomValues(new Uint32Array(5)).reduce((text, n) => text + n.toString(36).padStart(7, "0"), "");
  #handlers = new EventTarget();
  #closing = new AbortController();
  #context;
  #lastEventId;
  #signIds = [];
  #visit = null;
  #stream = null; // The newest response that the daemon accepted.
  #requests = Promise.resolve(); // Contexts are sent one at a time,
  #reading = Promise.resolve(); // and their streams are read one after another.
  #retryTimer;
  #silenceTimer;

  /**
   * It waits for a daemon to start, and reconnects. With `replay`, it begins with the visit's signs so far.
   * The initial context is `expect`, or `spell` with its `candidates` and `length`.
   */
  constructor(url = "http://127.0.0.1:5580", { replay = false, ...context } = {}) {
    this.#url = url;
    this.#context = describeContext(context);
    this.#lastEventId = replay ? "0:-1" : null;
    this.#reconnect();
  }

  get labels() {
    return this.status?.model?.labels ?? [];
  }

  get framing() {
    return this.status?.framing ?? null;
  }

  /** `topic` is sign, unknown, partial, spelling, text, status, visit_started, visit_ended or error. Chainable. */
  on(topic, handler) {
    this.#handlers.addEventListener(topic, (event) => handler(event.detail));
    return this;
  }

  /** Sets the labels to expect from the next sign, or null for all. After a Refusal the old context stays. */
  async expect(labels) {
    await this.#setContext(describeContext({ expect: labels }));
  }

  /** Reads entries in `alphabet`, "letters" or "digits", instead of signs, until `expect` is called. */
  async spell(alphabet, { candidates, length } = {}) {
    if (!alphabet) throw new TypeError('spell takes the alphabet "letters" or "digits"');
    await this.#setContext(describeContext({ spell: alphabet, candidates, length }));
  }

  async #setContext(context) {
    const previous = this.#context;
    this.#context = context;
    try {
      await this.#requestStream();
    } catch (error) {
      if (this.#context === context) this.#context = previous;
      if (!this.#stream) this.#scheduleReconnect();
      throw error;
    }
  }

  confirm = (event) => this.#sendFeedback({ id: event.id, label: event.label ?? null });
  correct = (event, label) => this.#sendFeedback({ id: event.id, label });
  reject = (event) => this.#sendFeedback({ id: event.id, label: null });
  withdraw = (event) => this.#sendFeedback({ id: event.id, withdraw: true });

  close() {
    this.#closing.abort();
    clearTimeout(this.#retryTimer);
    clearTimeout(this.#silenceTimer);
  }

  async #sendFeedback(request) {
    const options = { method: "POST", body: JSON.stringify(request), keepalive: true };
    const response = await fetch(new URL("/feedback", this.#url), options);
    if (!response.ok) throw await readRefusal(response);
  }

  #reconnect() {
    this.#requestStream().catch((error) => {
      if (error.cause === "busy") this.#scheduleReconnect();
      this.#emit("error", error);
    });
  }

  #scheduleReconnect() {
    clearTimeout(this.#retryTimer);
    if (!this.#closing.signal.aborted) this.#retryTimer = setTimeout(() => this.#reconnect(), RETRY_DELAY_MS);
  }

  #requestStream() {
    const context = this.#context;
    const request = this.#requests.then(() => this.#openStream(context));
    this.#requests = request.catch(() => {});
    return request;
  }

  /** The daemon ends the session's previous stream at the message where the new one begins. */
  async #openStream(context) {
    clearTimeout(this.#retryTimer);
    const url = new URL(`/events?session=${this.#token}`, this.#url);
    const body = JSON.stringify(context);
    const urlWithContext = `${url}&context=${encodeURIComponent(body)}`;
    const headers = this.#lastEventId && !this.#stream ? { "Last-Event-ID": this.#lastEventId } : {};
    const options = { headers, signal: this.#closing.signal };
    // Candidates stay out of the URL, which a proxy or the browser may log.
    const response = await (!context.candidates && urlWithContext.length <= MAX_URL_LENGTH
      ? fetch(urlWithContext, options)
      : fetch(url, { ...options, method: "POST", body })
    ).catch(() => null);
    if (!response) return this.#scheduleReconnect();
    if (!response.ok) throw await readRefusal(response);
    this.#stream = response;
    this.#reading = this.#reading.then(() => this.#readStream(response));
  }

  async #readStream(response) {
    try {
      for await (const { id, event, data } of readServerEvents(response)) {
        this.#lastEventId = id;
        this.#handleMessage(event, JSON.parse(data));
      }
    } catch {
      // The connection was lost, which is handled like the end of the stream.
    }
    await this.#requests;
    if (this.#stream === response) {
      this.#stream = null;
      this.#scheduleReconnect();
    }
  }

  #handleMessage(topic, message) {
    if (this.#closing.signal.aborted) return;
    clearTimeout(this.#silenceTimer);
    this.#silenceTimer = setTimeout(() => this.#handleSilence(), SILENCE_TIMEOUT_MS);
    const visit = { run: message.run, visit: message.visit };
    if (topic === "visit_ended") return this.#setVisit(null);
    if (topic === "status") {
      this.status = message;
      this.#setVisit(message.in_visit ? visit : null);
      return this.#emit(topic, message);
    }
    if (topic === "sign") {
      if (this.#signIds.includes(message.id)) return;
      this.#signIds = [...this.#signIds.slice(-MAX_REMEMBERED_SIGNS), message.id];
    }
    this.#setVisit(visit);
    if ((message.alphabet ?? null) !== (this.#context.spell ?? null)) return; // From an earlier kind of context.
    const event = this.#restrictToContext({ ...message, topic });
    this.#emit(event.topic, event);
  }

  /** An event that was decided before a change of context must not give a result of the previous one. */
  #restrictToContext(event) {
    const isExpected = (result) => isAllowed(result, this.#context);
    if (event.topic === "unknown") return { ...event, suggestions: event.suggestions.filter(isExpected) };
    if (!["sign", "text"].includes(event.topic) || isExpected(event.text ?? event.label)) return event;
    const { label, display, text, ...fields } = event;
    return { ...fields, topic: "unknown", reason: "not_expected", suggestions: [] };
  }

  #handleSilence() {
    this.status = null;
    this.#setVisit(null);
    this.#emit("status", null);
  }

  #setVisit(visit) {
    const previous = this.#visit;
    if (previous?.run === visit?.run && previous?.visit === visit?.visit) return;
    this.#visit = visit;
    if (previous) this.#emit("visit_ended", previous);
    if (visit) this.#emit("visit_started", visit);
  }

  #emit(topic, detail) {
    this.#handlers.dispatchEvent(new CustomEvent(topic, { detail }));
  }
}
