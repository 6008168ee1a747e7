// Localized texts for the review page, as [English, Portuguese] pairs.
const TEXTS = {
  title: ["Review", "Revisão"],
  console: ["Console", "Console"],
  usage: ["Events: {events} · {used} of {limit} MB", "Eventos: {events} · {used} de {limit} MB"],
  nearly_full: ["The folder is full or nearly so. Delete events to make room.", "A pasta está cheia, ou quase. Apague eventos para abrir espaço."],

  words: ["Words, with the most mistakes first", "Palavras, primeiro as que têm mais erros"],
  word: ["Word", "Palavra"],
  confirmed: ["Confirmed", "Confirmada"],
  corrected: ["Corrected", "Corrigida"],
  missed: ["Missed", "Perdida"],
  words_note: [
    "Corrected: the word was shown, but something else was meant. Missed: it was signed, but not shown.",
    "Corrigida: a palavra apareceu, mas a pessoa quis dizer outra coisa. Perdida: foi sinalizada, mas não apareceu.",
  ],
  confused_with: ["{count}× taken for “{label}”", "{count}× lida como “{label}”"],
  not_in_model: ["not in the model", "fora do modelo"],

  events: ["Stored events", "Eventos guardados"],
  no_events: ["No event is stored yet. Events come when an app gives feedback on them.", "Ainda não há eventos. Eles chegam quando um aplicativo confirma ou corrige um sinal."],
  none_shown: ["No event fits these filters.", "Nenhum evento corresponde a estes filtros."],
  every_word: ["Every word", "Todas as palavras"],
  show: ["Show", "Mostrar"],
  kind_all: ["All", "Todos"],
  kind_untaught: ["Signs not yet taught", "Sinais ainda não ensinados"],
  kind_mistakes: ["Mistakes not yet taught", "Erros ainda não ensinados"],
  kind_confirmed: ["Confirmed", "Confirmados"],
  kind_no_sign: ["No sign", "Não era sinal"],
  kind_taught: ["Taught", "Ensinados"],
  no_sign: ["No sign", "Não era sinal"],
  was_confirmed: ["✓ Confirmed", "✓ Confirmado"],
  was_confused_with: ["✗ Taken for “{label}”", "✗ Lido como “{label}”"],
  was_unknown: ["? No word was given", "? Nenhuma palavra apareceu"],
  is_taught: ["Taught", "Ensinado"],
  previous: ["Newer", "Mais novos"],
  next: ["Older", "Mais antigos"],
  page: ["{page} of {pages}", "{page} de {pages}"],
  select_all: ["Pick all ({count})", "Marcar todos ({count})"],
  select_training_split: ["Pick 3 visitors in 4", "Marcar 3 de cada 4 visitantes"],
  select_none: ["Pick none", "Desmarcar todos"],
  selected: ["Picked: {count}", "Marcados: {count}"],
  working: ["Working…", "Processando…"],

  try: ["Try", "Testar"],
  teach: ["Teach", "Ensinar"],
  relabel: ["Change word", "Mudar palavra"],
  delete: ["Delete", "Apagar"],
  roll_back: ["Roll back", "Reverter"],
  cancel: ["Cancel", "Cancelar"],
  word_signed: ["The word that was signed", "A palavra que foi sinalizada"],
  was_no_sign: ["It was no sign", "Não era sinal"],
  confirm_relabel: ["Change the word of the picked events ({count})? What they taught leaves the model.", "Mudar a palavra dos eventos marcados ({count})? O que eles ensinaram sai do modelo."],
  confirm_delete: ["Delete the picked events ({count}) for good? What they taught leaves the model.", "Apagar de vez os eventos marcados ({count})? O que eles ensinaram sai do modelo."],

  results: ["Before and after teaching", "Antes e depois de ensinar"],
  no_results: [
    "Pick some events below. Try shows what teaching them would do to the others, and changes nothing. Teach puts them to use at once.",
    "Marque alguns eventos abaixo. Testar mostra o efeito que ensiná-los teria nos outros, sem mudar nada. Ensinar os coloca em uso na hora.",
  ],
  tried: ["A trial: nothing has changed", "Um teste: nada mudou"],
  taught: ["Taught on {date}, and in use", "Ensinado em {date}, e em uso"],
  rolled_back: ["Rolled back. Those events are out of the model, and still stored.", "Revertido. Esses eventos saíram do modelo e continuam guardados."],
  left_out: [
    "Events used: {addedCount} of {selectedCount}. One is left out if the model knows it already, if it is unlike the visitor's others, or if its word has no room for more.",
    "Eventos usados: {addedCount} de {selectedCount}. Um evento fica de fora se o modelo já o conhece, se difere dos outros do mesmo visitante ou se a palavra não comporta mais.",
  ],
  batch: ["{date} · events: {count}", "{date} · eventos: {count}"],
  show_results: ["Results", "Resultados"],
  held_out_events: ["Events not taught", "Eventos não ensinados"],
  right: ["Right word", "Palavra certa"],
  wrong: ["Wrong word", "Palavra errada"],
  other_visitors: ["Other visitors", "Outros visitantes"],
  same_visitors: ["The same visitors", "Os mesmos visitantes"],
  by_word: ["For each word", "Por palavra"],
  more_wrong: ["There are more wrong words than before.", "Há mais palavras erradas do que antes."],
  no_other_visitors: [
    "No other visitor's signs were left to test on, so this does not show how new visitors will fare.",
    "Não sobraram sinais de outros visitantes para o teste, então isto não mostra como será com visitantes novos.",
  ],
  no_comparison: ["There are no figures. A model that reads the face cannot be tested on stored events.", "Não há números. Um modelo que lê o rosto não pode ser testado nos eventos guardados."],

  off: ["Feedback is switched off. To switch it on, set feedback.folder in the config.", "A coleta está desligada. Para ligá-la, defina feedback.folder na configuração."],
  offline: ["Not connected. Trying again…", "Sem conexão. Tentando de novo…"],
  busy: ["Another change is under way. Wait for it to end.", "Outra alteração está em andamento. Espere terminar."],
  invalid: [
    "That cannot be a word. Use one line of up to 100 characters, and spell a known word as it is listed.",
    "Isso não serve como palavra. Use uma linha de até 100 caracteres e escreva as palavras conhecidas como estão na lista.",
  ],
  not_taught: [
    "Nothing was taught. The model may know those events already, or they may show no hand.",
    "Nada foi ensinado. Talvez o modelo já conheça esses eventos, ou eles não mostrem nenhuma mão.",
  ],
  failed: ["That did not work.", "Não deu certo."],
  details: ["Details:", "Detalhes, em inglês:"],
};

/** Returns the text `key` in the document's language, with each {name} replaced by the localized `values[name]`. */
export function getText(key, values = {}) {
  const language = document.documentElement.lang;
  return TEXTS[key][Number(language !== "en")].replace(/{(\w+)}/g, (_, name) => values[name].toLocaleString(language));
}
