// The reception dialogue: a state machine that handles the daemon's events and builds a view of itself.
// It draws nothing; kiosk.js does. reception.py is the same state machine in Python.

const MAX_MISSES = 2; // After this many on one screen, the kiosk offers touch input and the staff.
const NO_CAMERA_STATES = ["no_camera", "stalled"];
const KEYS_BY_ALPHABET = { letters: "ABCDEFGHIJKLMNOPQRSTUVWXYZÇ", digits: "0123456789" };
const MAX_ENTRY_LENGTH = 64;

/** All the state of one visitor. It is replaced as a whole, so nothing is left for the next. */
class Visit {
  /** The actions that Undo reverts, as { answer, event, isConfirmed }. A null answer is "I did not sign". */
  steps = [];
  /** The latest `unknown` on this screen, until the visitor responds to it. */
  rejectedEvent = null;
  suggestions = [];
  missCount = 0;
  spelledText = "";
  typedText = "";
  /** "done" or "staff_called". */
  outcome = null;
  hasConsent = null;
  hasWithdrawn = false;
  /** The events that the daemon may have stored, even if the request failed. */
  submittedEvents = new Set();
  withdrawnEvents = new Set();

  constructor(language) {
    this.language = language;
  }

  get answers() {
    return this.steps.map((step) => step.answer).filter((answer) => answer !== null);
  }
}

export class Reception {
  /** The model's display text of each label. The script's own texts override them. */
  displayTexts = new Map();
  #client;
  #options;
  #scriptTexts;
  #isInVisit = false;
  #visit;
  #context = null;
  #pendingDeletions = new Set();
  #hasDeletionFailed = false;
  #requests = Promise.resolve();

  /**
   * `options` has the `script` (a file such as clinic.json), the `texts`, the default `language`,
   * `onFinished(outcome, answers)`, which notifies the staff, and `onChange()`, which redraws.
   */
  constructor(client, options) {
    this.#client = client;
    this.#options = options;
    this.#scriptTexts = new Map(Object.entries(options.script.display ?? {}));
    this.#visit = new Visit(options.language);
    const subscribe = (topic, handler) => client.on(topic, this.#withRedraw(handler));
    subscribe("visit_started", () => this.#resetVisit(true));
    subscribe("visit_ended", () => this.#resetVisit(false));
    subscribe("status", () => this.#handleStatus());
    for (const topic of ["sign", "unknown", "spelling", "text"]) subscribe(topic, (event) => this.#handleEvent(event));
  }

  get language() {
    return this.#visit.language;
  }

  buildView() {
    const visit = this.#visit;
    const view = { notice: "", answers: [], entry: "", choices: [], keys: [], buttons: [], consentText: "", consentButtons: [] };
    const problem = this.#describeProblem();
    if (problem) return { ...view, title: problem, notice: this.#getText("ask_staff"), isError: true };
    if (!this.#isInVisit) return { ...view, title: this.#getText("idle") };
    if (visit.outcome) {
      view.title = this.#getText(visit.outcome);
    } else if (this.#getScreen()) {
      this.#addQuestionView(view, this.#getScreen());
    } else {
      view.title = this.#getText("summary");
      view.isSummary = true;
      view.buttons.push(this.#createButton("confirm", () => this.#confirmAnswers()));
    }
    if (!visit.outcome) {
      view.answers = visit.answers.map((answer) => this.#getDisplayText(answer));
      if (visit.steps.length && !visit.suggestions.length) view.buttons.push(this.#createButton("undo", () => this.#undoStep()));
    }
    view.buttons.push(this.#createButton("other_language", () => this.#toggleLanguage()));
    this.#addConsentView(view);
    return view;
  }

  #withRedraw(handler) {
    return (message) => {
      handler(message);
      this.#options.onChange();
    };
  }

  #handleStatus() {
    // Somebody else may be there when the camera returns.
    if (this.#describeProblem()) return this.#resetVisit(this.#isInVisit);
    this.#updateContext();
    if (this.#hasDeletionFailed) this.#sendDeletions();
  }

  #handleEvent(event) {
    const visit = this.#visit;
    const screen = this.#getScreen();
    if (!screen || visit.outcome || visit.typedText) return;
    visit.spelledText = event.topic === "spelling" ? event.text : "";
    if (event.topic === "spelling") return;
    if (event.topic === "text") return this.#addStep({ answer: event.text });
    if (event.topic === "sign") return this.#addStep({ answer: event.label, event });
    // A hand that reaches for the screen is an `unknown` too, and must not replace the choices.
    const isAsking = visit.suggestions.length > 0;
    if (!isAsking) {
      visit.rejectedEvent = event;
      // Candidates may be other people's names, so they are never suggested.
      visit.suggestions = visit.missCount < MAX_MISSES && !screen.candidates ? event.suggestions : [];
    }
    if (isAsking || !visit.suggestions.length) visit.missCount++;
  }

  #addQuestionView(view, screen) {
    const { rejectedEvent: event, suggestions, missCount } = this.#visit;
    const offersFallback = missCount >= MAX_MISSES;
    if (suggestions.length) {
      view.title = this.#getText("suggestion");
      view.notice = this.#getText("suggestion_help");
      view.choices = suggestions.map((answer) => this.#createChoice({ answer, event, isConfirmed: true }, true));
      view.buttons.push(this.#createButton("no", () => this.#declineSuggestions()));
    } else {
      view.title = this.#translateText(screen.question);
      view.notice = this.#getNotice(screen);
      view.choices = (screen.expect ?? []).map((answer) => this.#createChoice({ answer }, offersFallback));
      if (screen.spell && offersFallback) view.keys = this.#createKeys(screen);
      else if (screen.spell) view.buttons.push(this.#createButton("show_keys", () => (this.#visit.missCount = MAX_MISSES)));
    }
    view.entry = view.keys.length ? this.#visit.typedText : this.#visit.spelledText;
    if (event) view.buttons.push(this.#createButton("not_signing", () => this.#dismissEvent()));
    if (offersFallback) view.buttons.push(this.#createButton("call_staff", () => this.#finishVisit("staff_called")));
  }

  #getNotice(screen) {
    const visit = this.#visit;
    const keys = this.#client.framing in this.#options.texts ? [this.#client.framing] : [];
    if (visit.missCount >= MAX_MISSES) keys.push("fallback");
    else if (screen.spell) keys.push(...(visit.missCount ? ["retry"] : []), screen.spell);
    else if (visit.rejectedEvent?.reason === "not_expected") keys.push("not_expected");
    else if (visit.missCount) keys.push("retry");
    else if (!visit.answers.length) keys.push("greeting");
    return keys.map((key) => this.#getText(key)).join(" ");
  }

  #addConsentView(view) {
    const visit = this.#visit;
    const isDeleting = !visit.withdrawnEvents.isDisjointFrom(this.#pendingDeletions);
    if (isDeleting && this.#hasDeletionFailed) {
      view.consentText = this.#getText("deletion_failed");
      view.isConsentError = true;
      view.consentButtons.push(this.#createButton("retry_deletion", () => this.#sendDeletions()));
    } else if (visit.hasWithdrawn) {
      view.consentText = this.#getText(isDeleting ? "deleting" : "deleted");
    } else if (visit.hasConsent === null && this.#client.status.feedback) {
      view.consentText = this.#getText("consent");
      view.consentButtons.push(this.#createButton("agree", () => this.#setConsent(true)));
      view.consentButtons.push(this.#createButton("decline", () => this.#setConsent(false)));
    }
    if (visit.hasConsent) view.consentButtons.push(this.#createButton("withdraw", () => this.#setConsent(false)));
  }

  #describeProblem() {
    const { status, labels } = this.#client;
    if (NO_CAMERA_STATES.includes(status?.state)) return this.#getText("no_camera");
    if (!status?.model) return this.#getText("offline");
    const expectedLabels = new Set(this.#options.script.screens.flatMap((screen) => screen.expect ?? []));
    const missingLabels = [...expectedLabels.difference(new Set(labels))];
    return missingLabels.length ? `${this.#getText("missing_labels")} ${missingLabels.join(", ")}` : null;
  }

  /** Returns the first screen without an answer, or undefined at the summary. */
  #getScreen() {
    return this.#options.script.screens[this.#visit.answers.length];
  }

  #translateText(text) {
    return typeof text === "string" ? text : text[this.language];
  }

  #getText(key) {
    return this.#translateText(this.#options.texts[key]);
  }

  #getDisplayText(label) {
    return this.#translateText(this.#scriptTexts.get(label) ?? this.displayTexts.get(label) ?? label);
  }

  #createButton(key, onPress) {
    return { text: this.#getText(key), onPress: this.#withRedraw(onPress), isEnabled: true };
  }

  #createChoice(step, isEnabled) {
    const onPress = this.#withRedraw(() => this.#addStep(step));
    return { text: this.#getDisplayText(step.answer), onPress, isEnabled, label: step.event?.alphabet ? null : step.answer };
  }

  #createKeys(screen) {
    const text = this.#visit.typedText;
    const hasRoom = text.length < (screen.length ?? MAX_ENTRY_LENGTH);
    const createKey = (name, onPress, isEnabled) => ({ text: name, onPress: this.#withRedraw(onPress), isEnabled });
    return [
      ...[...KEYS_BY_ALPHABET[screen.spell]].map((key) => createKey(key, () => (this.#visit.typedText += key), hasRoom)),
      createKey("⌫", () => (this.#visit.typedText = text.slice(0, -1)), text !== ""),
      createKey("OK", () => this.#addStep({ answer: text }), screen.length ? !hasRoom : text !== ""),
    ];
  }

  #resetVisit(isInVisit) {
    this.#isInVisit = isInVisit;
    this.#visit = new Visit(this.#options.language);
    this.#updateContext();
  }

  #updateContext() {
    const screen = this.#getScreen() ?? this.#options.script.screens[0];
    if (screen === this.#context || this.#describeProblem()) return;
    this.#context = screen;
    const request = screen.spell ? this.#client.spell(screen.spell, screen) : this.#client.expect(screen.expect);
    request.catch((error) => {
      console.error(error);
      this.#context = null; // The next status retries it.
    });
  }

  #enterScreen() {
    Object.assign(this.#visit, { rejectedEvent: null, suggestions: [], missCount: 0, spelledText: "", typedText: "" });
    this.#updateContext();
    this.#syncFeedback();
  }

  #addStep(step) {
    this.#visit.steps.push(step);
    this.#enterScreen();
  }

  #undoStep() {
    this.#visit.steps.pop();
    this.#enterScreen();
  }

  #dismissEvent() {
    const visit = this.#visit;
    const missCount = visit.suggestions.length ? visit.missCount : visit.missCount - 1;
    this.#addStep({ answer: null, event: visit.rejectedEvent, isConfirmed: true });
    visit.missCount = missCount;
  }

  #declineSuggestions() {
    Object.assign(this.#visit, { rejectedEvent: null, suggestions: [] });
    this.#visit.missCount++;
  }

  #confirmAnswers() {
    for (const step of this.#visit.steps) step.isConfirmed = true;
    this.#finishVisit("done");
  }

  #finishVisit(outcome) {
    this.#visit.outcome = outcome;
    this.#options.onFinished(outcome, this.#visit.answers);
    this.#syncFeedback();
  }

  #toggleLanguage() {
    this.#visit.language = this.language === "pt" ? "en" : "pt";
  }

  #setConsent(hasConsent) {
    this.#visit.hasWithdrawn = Boolean(this.#visit.hasConsent);
    this.#visit.hasConsent = hasConsent;
    this.#syncFeedback();
  }

  /** Makes the daemon store the confirmed events if the visitor consents, and no others. */
  #syncFeedback() {
    const visit = this.#visit;
    const steps = visit.steps.filter((step) => visit.hasConsent && step.isConfirmed && step.event?.id); // Spelled entries have no id.
    for (const event of visit.submittedEvents.difference(new Set(steps.map((step) => step.event)))) {
      visit.submittedEvents.delete(event);
      visit.withdrawnEvents.add(event);
      this.#pendingDeletions.add(event);
    }
    this.#sendDeletions();
    for (const { event, answer } of steps.filter((step) => !visit.submittedEvents.has(step.event))) {
      visit.submittedEvents.add(event);
      this.#enqueueRequest(() => (answer === null ? this.#client.reject(event) : this.#client.correct(event, answer)));
    }
  }

  /** A deletion that fails is retried at each status, also after the visitor has left. */
  #sendDeletions() {
    const events = new Set(this.#pendingDeletions); // One that is added later may not have been stored yet.
    this.#enqueueRequest(async () => {
      try {
        for (const event of events.intersection(this.#pendingDeletions)) {
          await this.#client.withdraw(event);
          this.#pendingDeletions.delete(event);
        }
      } finally {
        this.#hasDeletionFailed = !events.isDisjointFrom(this.#pendingDeletions);
      }
    });
  }

  /** Requests are serialized, so that a withdrawal never arrives before the feedback that it withdraws. */
  #enqueueRequest(sendRequest) {
    this.#requests = this.#requests.then(sendRequest).catch(console.error).then(this.#options.onChange);
  }
}
