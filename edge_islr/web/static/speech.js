// Text-to-speech output of each recognized sign.
import { $ } from "./dom.js";
import { clearNotice, showError } from "./messages.js";

// Chromium on Linux lists no voice until speech-dispatcher has started, which takes seconds.
const VOICE_TIMEOUT_MS = 5000;

const button = $("#speak");
const isSpeechEnabled = () => button.ariaPressed === "true";

let localVoices = [];
let voiceTimer;
/** Whether speech was switched off only because there was no voice. */
let isAwaitingVoice = false;
/** The latest text that came before any voice had loaded. */
let pendingText = null;

// A remote voice sends the text to its vendor, and the default voice may be remote. Only local voices are used.
function loadLocalVoices() {
  const voices = (window.speechSynthesis?.getVoices() ?? []).filter((voice) => voice.localService);
  // eSpeak NG also lists each language in about a hundred variants, named "Language+Variant".
  const isVariant = (voice) => voice.name.includes("+");
  localVoices = voices.toSorted((first, second) => isVariant(first) - isVariant(second));
}

function selectVoice() {
  const language = document.documentElement.lang.toLowerCase();
  const findByLanguage = (prefix) => localVoices.find((voice) => voice.lang.toLowerCase().replace("_", "-").startsWith(prefix));
  return findByLanguage(language) ?? findByLanguage(language.slice(0, 2)) ?? localVoices[0];
}

export function speakText(text) {
  if (!isSpeechEnabled()) return;
  const voice = selectVoice();
  pendingText = voice ? null : text;
  if (!voice) return;
  const utterance = Object.assign(new SpeechSynthesisUtterance(text), { voice, lang: voice.lang });
  utterance.onerror = ({ error }) => {
    if (error === "canceled" || error === "interrupted") return;
    setSpeechEnabled(false);
    showError({ code: error === "not-allowed" ? "speech_blocked" : "speech_failed" });
  };
  speechSynthesis.speak(utterance);
}

export function setSpeechEnabled(isEnabled) {
  button.ariaPressed = isEnabled;
  isAwaitingVoice = false;
  clearTimeout(voiceTimer);
  if (!isEnabled) {
    discardPendingSpeech();
    window.speechSynthesis?.cancel();
    return;
  }
  loadLocalVoices();
  if (!localVoices.length) voiceTimer = setTimeout(handleMissingVoice, VOICE_TIMEOUT_MS);
}

export function discardPendingSpeech() {
  pendingText = null;
}

function handleMissingVoice() {
  setSpeechEnabled(false);
  isAwaitingVoice = true;
  showError({ code: "no_voice" });
}

function handleVoicesChanged() {
  loadLocalVoices();
  if (!localVoices.length) return;
  clearTimeout(voiceTimer);
  if (isAwaitingVoice) {
    clearNotice();
    setSpeechEnabled(true);
  }
  if (pendingText !== null) speakText(pendingText);
}

button.onclick = () => {
  if (!isSpeechEnabled() && $("#notice [data-text^=speech_], #notice [data-text=no_voice]")) clearNotice();
  setSpeechEnabled(!isSpeechEnabled());
};
window.speechSynthesis?.addEventListener("voiceschanged", handleVoicesChanged);
