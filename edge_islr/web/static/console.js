// The console's entry point: the event stream from the daemon, and a handler for each topic.
import { $, createElement } from "./dom.js";
import { setKnownSigns, setKnownSignsPlaying } from "./known-signs.js";
import { abandonLesson, isLessonActive, pageId, showLesson, syncLesson } from "./lesson.js";
import { sendRequest } from "./messages.js";
import { clearScreen, getHintUrl, refitScreen, showCaption, showHint, showHistory, showIllustration } from "./screen.js";
import { loadSigns } from "./signs.js";
import { discardPendingSpeech, setSpeechEnabled, speakText } from "./speech.js";
import { bindText, getText, resetLanguage, toggleLanguage, translatePage } from "./texts.js";
import { SkeletonView } from "./view.js";
import { createAnimationUrl, setVocabulary } from "./vocabulary.js";

const HISTORY_LENGTH = 6;
// The daemon publishes its status every second.
const STATUS_TIMEOUT_MS = 5000;
// In the kiosk view, a language that was chosen outside a visit is reset unless one begins within this time.
const IDLE_LANGUAGE_TIMEOUT_MS = 10000;
const OUT_OF_SERVICE_STATES = ["offline", "no_answer", "stalled", "no_camera"];
const HINT_IMAGE_BY_STATE = { nobody: "nobody", no_camera: "no_camera" };
const HINT_IMAGE_BY_REASON = {
  unknown_sign: "again",
  ambiguous: "again",
  hands_lost: "hands_lost",
  badly_framed: "good",
  nobody: "nobody",
};

const view = new SkeletonView($("#view"));
const query = new URLSearchParams(location.search);
// At /?kiosk the visitor cannot leave kiosk mode, and only the URL can enable the camera image.
const isKiosk = query.has("kiosk");

let settings = {};
let eventSource;
let statusTimer;
let runId;
/** The hash of the model that `settings` describes. With null, the next status reloads them. */
let modelHash;
let visitKey;
let isInVisit = false;
let languageTimer;
let recentTexts = [];
let consecutiveRejections = 0;
let isOutOfService = false;

const createRow = (...cells) => createElement("tr", {}, ...cells.map((cell) => createElement("td", {}, cell)));

async function loadSettings() {
  const { result } = await sendRequest("settings");
  if (!result) {
    modelHash = null;
    return;
  }
  const isNewRun = result.run !== settings.run;
  settings = result;
  $("#synthetic").hidden = !settings.synthetic;
  $("#show-image").hidden = isKiosk || !settings.picture;
  $("#review").hidden = isKiosk || !settings.review;
  $("#teaching").hidden = $("#taught-signs").hidden = !settings.teach;
  view.mirrored = settings.mirrored;
  if (isNewRun) setImageVisible(settings.synthetic || (isKiosk && query.has("picture")));
  setVocabulary(settings.signs);
  setKnownSigns(settings.signs);
  if (!settings.teach || isKiosk) return;
  await loadSigns();
  await syncLesson();
}

function setImageVisible(isVisible) {
  view.setImageUrl(isVisible && settings.picture ? `/console/picture?run=${settings.run}` : null);
  $("#show-image").ariaPressed = view.showsImage;
}

function resetHistory() {
  recentTexts = [];
  consecutiveRejections = 0;
}

function restoreKioskLanguage() {
  if (!isKiosk) return;
  resetLanguage();
  refitScreen();
}

function setInVisit(value) {
  isInVisit = value;
  if (isInVisit) clearTimeout(languageTimer);
  setKnownSignsPlaying(isInVisit && document.body.classList.contains("kiosk"));
}

function clearVisit() {
  if (isInVisit) restoreKioskLanguage();
  setInVisit(false);
  discardPendingSpeech();
  resetHistory();
  if (!isLessonActive()) clearScreen();
  $("#predictions").replaceChildren();
}

function showPredictions({ top }) {
  const rows = top.map(([label, probability]) =>
    createRow(label, createElement("meter", { value: probability, ariaLabel: label }), `${Math.round(100 * probability)}%`),
  );
  $("#predictions").replaceChildren(...rows);
}

function showTimings({ stages, fps }) {
  const rows = Object.entries(stages).map(([name, { latency_ms }]) =>
    createRow(getText(name), `${latency_ms?.toFixed(1) ?? "–"} ms`),
  );
  $("#stages").replaceChildren(...rows, createRow(getText("fps"), fps.toFixed(0)));
}

function showState(state, framing = null) {
  const wasOutOfService = isOutOfService;
  isOutOfService = OUT_OF_SERVICE_STATES.includes(state);
  bindText($("#state"), state);
  const imageName = state === "badly_framed" ? framing : HINT_IMAGE_BY_STATE[state];
  showHint(imageName ?? state, imageName, { isError: isOutOfService });
  if (isOutOfService !== wasOutOfService) clearVisit();
  if (!isOutOfService) return;
  view.clear();
  if (isLessonActive()) return;
  if ($("#caption").textContent !== "!") showCaption("!", { highlighted: true });
  showIllustration(null, "out_of_service");
}

function handleDisconnect(state) {
  clearTimeout(statusTimer);
  abandonLesson();
  clearVisit();
  showState(state);
  modelHash = null;
}

function restartStatusTimer() {
  clearTimeout(statusTimer);
  statusTimer = setTimeout(handleDisconnect, STATUS_TIMEOUT_MS, "no_answer");
}

const HANDLERS_BY_TOPIC = {
  landmarks: (landmarks) => view.drawFrame(landmarks),
  partial: showPredictions,

  vocabulary() {
    if (!isKiosk) loadSigns();
  },

  lesson(lesson) {
    resetHistory();
    showLesson(lesson);
  },

  sign(event) {
    if (isLessonActive() || $("#spelling-panel:not([hidden])")) return;
    showCaption(event.display);
    showHistory(recentTexts);
    recentTexts = [...recentTexts, event.display].slice(-HISTORY_LENGTH);
    consecutiveRejections = 0;
    showIllustration(createAnimationUrl(event.label), "understood");
    speakText(event.display);
    showPredictions(event);
  },

  unknown(event) {
    if (isLessonActive() || $("#spelling-panel:not([hidden])")) return;
    const reason = event.reason in HINT_IMAGE_BY_REASON ? event.reason : "unknown_sign";
    consecutiveRejections++;
    showCaption(consecutiveRejections > 1 ? `? ×${consecutiveRejections}` : "?", { highlighted: true });
    showHistory(recentTexts);
    showIllustration(getHintUrl(HINT_IMAGE_BY_REASON[reason]), `reason_${reason}`);
    showPredictions(event);
  },

  visit_ended() {
    view.clear();
    clearVisit();
  },

  status(status) {
    restartStatusTimer();
    if (status.run !== runId) {
      setImageVisible(false);
      $("#synthetic").hidden = true;
    }
    if (status.run !== runId || status.model?.sha256 !== modelHash) {
      runId = status.run;
      modelHash = status.model?.sha256;
      loadSettings();
    }
    const newVisitKey = `${status.run}:${status.visit}:${status.in_visit}`;
    if (newVisitKey !== visitKey) clearVisit();
    visitKey = newVisitKey;
    showState(status.state, status.framing);
    setInVisit(status.in_visit && !isOutOfService);
    showTimings(status);
  },
};

// A hidden tab stays disconnected, so that the daemon stops sending landmarks.
function reconnectEventSource() {
  eventSource?.close();
  view.clear();
  handleDisconnect("starting");
  if (document.hidden) return;
  restartStatusTimer();
  eventSource = new EventSource(`/console/events?page=${pageId}`);
  for (const [topic, handler] of Object.entries(HANDLERS_BY_TOPIC)) {
    eventSource.addEventListener(topic, (event) => handler(JSON.parse(event.data)));
  }
  eventSource.onerror = () => handleDisconnect("offline");
  eventSource.onopen = restartStatusTimer;
}

// The second click of a double click would hit whichever button the first one rendered under the pointer.
function ignoreRepeatedClick(event) {
  if (event.detail < 2 || !event.target.closest("main button, dialog button")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", ignoreRepeatedClick, { capture: true });
$("#show-image").onclick = () => setImageVisible(!view.showsImage);
$("#kiosk").onclick = () => {
  $("#kiosk").ariaPressed = document.body.classList.toggle("kiosk");
};
$("#language").onclick = () => {
  toggleLanguage();
  refitScreen();
  clearTimeout(languageTimer);
  if (!isInVisit) languageTimer = setTimeout(restoreKioskLanguage, IDLE_LANGUAGE_TIMEOUT_MS);
};
$("#review").onclick = ({ target }) => {
  target.search = `lang=${document.documentElement.lang}`;
};

translatePage();
document.body.classList.toggle("kiosk", isKiosk);
$("#kiosk").hidden = isKiosk;
$("#speak").hidden = isKiosk && !query.has("speak");
setSpeechEnabled(query.has("speak"));
document.addEventListener("visibilitychange", reconnectEventSource);
reconnectEventSource();
