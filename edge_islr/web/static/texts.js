import { TEACHING_TEXTS } from "./teaching-texts.js";

// Localized texts, as [English, Portuguese] pairs.
const TEXTS = {
  other_language: ["Português", "English"],
  synthetic: ["The signer is synthetic", "O sinalizante é sintético"],
  image: ["Picture", "Imagem"],
  kiosk: ["Captions only", "Só legendas"],
  view: ["What the camera's tracker sees", "O que o rastreador da câmera vê"],
  history: ["Earlier signs", "Sinais anteriores"],
  understood: ["This is what I understood", "Foi isto que eu entendi"],
  reason_unknown_sign: ["I did not understand. Sign again, or choose a sign from the list", "Não entendi. Sinalize de novo ou escolha um sinal da lista"],
  reason_ambiguous: ["I did not understand: it looked like two signs. Sign again, clearly", "Não entendi: parecem dois sinais. Sinalize de novo, com clareza"],
  reason_hands_lost: ["I did not see your hands. Keep them in the picture and sign again", "Não vi suas mãos. Mantenha-as na imagem e sinalize de novo"],
  reason_badly_framed: ["I did not see you well. Stand in view from head to waist", "Não vi você bem. Apareça da cabeça à cintura"],
  reason_nobody: ["I did not see you. Face the camera and sign again", "Não vi você. Fique de frente para a câmera e sinalize de novo"],
  out_of_service: ["Out of service. Please ask the staff", "Fora de serviço. Procure a equipe"],
  speak: ["Speak", "Falar"],
  no_voice: [
    "This device has no voice of its own, and online voices are not used. On Linux, install speech-dispatcher and espeak-ng, and start Chromium with --enable-speech-dispatcher.",
    "Este aparelho não tem voz própria, e vozes on-line não são usadas. No Linux, instale speech-dispatcher e espeak-ng e inicie o Chromium com --enable-speech-dispatcher.",
  ],
  speech_blocked: [
    "The browser blocks speech until the page is touched. Press Speak, or start Chromium with --autoplay-policy=no-user-gesture-required.",
    "O navegador bloqueia a fala até alguém tocar na página. Aperte Falar ou inicie o Chromium com --autoplay-policy=no-user-gesture-required.",
  ],
  speech_failed: ["The voice failed. Check this device's sound, and press Speak.", "A voz falhou. Confira o som deste aparelho e aperte Falar."],
  known_signs: ["Signs that I know ({count})", "Sinais que eu conheço ({count})"],
  review: ["Review", "Revisão"],
  close: ["Close", "Fechar"],
  find: ["Search", "Buscar"],
  press_to_play: ["Press a word to see the avatar sign it.", "Aperte uma palavra para ver o avatar sinalizá-la."],
  more_signs: ["and {count} more. Search to find them.", "e mais {count}. Use a busca."],
  none_found: ["None found.", "Nada encontrado."],
  vocabulary: ["Vocabulary", "Vocabulário"],
  predictions: ["Top guesses", "Melhores palpites"],
  stages: ["Time for a frame", "Tempo por quadro"],
  capture: ["Capture", "Captura"],
  landmarks: ["Landmarks", "Pontos do corpo"],
  classifier: ["Classifier", "Classificador"],
  fps: ["Frames a second", "Quadros por segundo"],

  offline: ["Not connected", "Sem conexão"],
  no_answer: ["Not responding", "Sem resposta"],
  starting: ["Starting", "Iniciando"],
  waiting: ["Waiting for a subscriber", "Aguardando um assinante"],
  nobody: ["Stand in front of the camera", "Fique em frente à câmera"],
  resting: ["Ready", "Pronto"],
  signing: ["Reading", "Lendo"],
  badly_framed: ["Badly framed", "Mal enquadrado"],
  no_camera: ["The camera gives no picture", "A câmera está sem imagem"],
  recovering: ["Recovering", "Recuperando"],
  stalled: ["Stalled", "Travado"],
  ended: ["The recording has ended", "A gravação terminou"],
  too_far: ["Come closer", "Chegue mais perto"],
  too_near: ["Step back", "Afaste-se um pouco"],
  hands_cut_off: ["Keep your hands in the picture", "Mantenha as mãos na imagem"],
  hands_lost: ["I cannot see your hands. Take off any gloves", "Não vejo suas mãos. Se usa luvas, tire-as"],
  sideways: ["The camera is on its side. Please tell the staff", "A câmera está de lado. Avise a equipe"],
  upside_down: ["The camera is upside down. Please tell the staff", "A câmera está de cabeça para baixo. Avise a equipe"],

  ...TEACHING_TEXTS,
};

const requestedLanguage = new URLSearchParams(location.search).get("lang") ?? navigator.language;
const isPortugueseByDefault = requestedLanguage.toLowerCase().startsWith("pt");
let isPortuguese = isPortugueseByDefault;

/** Returns the text `key` in the current language, with each {name} placeholder replaced by `values[name]`. */
export const getText = (key, values = {}) => TEXTS[key][Number(isPortuguese)].replace(/{(\w+)}/g, (_, name) => values[name]);

/** Sets the content of `element` to the text `key`, and records the key for `translatePage`. */
export function bindText(element, key, values = {}) {
  Object.assign(element.dataset, { text: key, values: JSON.stringify(values) });
  const text = getText(key, values);
  if (element.textContent !== text) element.textContent = text;
}

export function translatePage() {
  document.documentElement.lang = isPortuguese ? "pt-BR" : "en";
  for (const element of document.querySelectorAll("[data-text]")) {
    bindText(element, element.dataset.text, JSON.parse(element.dataset.values ?? "{}"));
  }
  for (const element of document.querySelectorAll("[data-label]")) {
    element.ariaLabel = getText(element.dataset.label);
    if (element.type === "search") element.placeholder = element.ariaLabel;
  }
}

export function toggleLanguage() {
  isPortuguese = !isPortuguese;
  translatePage();
}

export function resetLanguage() {
  if (isPortuguese !== isPortugueseByDefault) toggleLanguage();
}
