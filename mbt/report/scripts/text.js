// Numbers and users' text, as the page writes them.

/** A new element. Children that are strings stay text. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Plotly reads tags and entities in any text that it draws. */
function escaped(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function rounded(value, digits = 3) {
  return value.toLocaleString("en", { maximumSignificantDigits: digits });
}

/** Times are milliseconds by the clock on the plant's wall, so the reader's own zone must not shift them. */
function timeText(milliseconds) {
  return new Date(milliseconds).toISOString().slice(0, -1);
}

function timeValue(text) {
  return Date.parse(text.includes(":") ? `${text.replace(" ", "T")}Z` : text);
}
