// Reads what packing.py wrote.

async function inflated(base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < letters.length; i++) bytes[i] = letters.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

async function unpacked(base64) {
  const buffer = await inflated(base64);
  const end = new Uint8Array(buffer).indexOf(0);
  const outline = new TextDecoder().decode(buffer.slice(0, end));
  const codes = buffer.slice(end + 1);
  return JSON.parse(outline, (_, value) => (value?.coded ? decoded(value.coded, codes) : value));
}

function decoded([coding, start, count, origin, step], codes) {
  if (coding === "steps") {
    let total = 0;
    const steps = new Uint16Array(codes.slice(start, start + 2 * count));
    return Array.from(steps, (each) => origin + step * (total += each));
  }
  const bytes = new Uint8Array(codes, start, count);
  if (coding === "levels") return Array.from(bytes, (code) => origin + step * code);
  return Array.from(bytes, (code) => origin * 10 ** ((-step * code) / 20));
}

let libraryLoading;

/** Defines `Plotly`. The page's security policy allows this one text by its hash. */
function loadLibrary() {
  libraryLoading ??= inflated(document.getElementById("plotly").textContent).then((buffer) => {
    document.head.append(element("script", { textContent: new TextDecoder().decode(buffer) }));
  });
  return libraryLoading;
}
