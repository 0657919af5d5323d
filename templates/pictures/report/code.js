// The generated code.
const STRING = String.raw`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`;
const KEYWORD = String.raw`\b(?:if|elif|else|return|def|function|switch|case|default|const|export|in|not|and|or)\b`;
const COMMENTS = { Python: String.raw`#.*|^\s*""".*`, C: String.raw`/\*.*|^ \*.*`, JavaScript: String.raw`/[/*].*|^ \*.*` };
const LINE_HEIGHT = 19;
let listing;

function tokens(line) {
  return line.split(listing.pattern); // plain text, then a comment, a string and a keyword, in turn
}

function chooseLanguage(code) {
  const pattern = new RegExp(`(${COMMENTS[code.title]})|(${STRING})|(${KEYWORD})`);
  const lines = code.text.trimEnd().split("\n");
  const headEnd = code.text.startsWith('"""') ? lines.findIndex((line) => line.endsWith('"""')) : -1;
  listing = { ...code, lines, headEnd, isLong: lines.length > 10 * PAGE, pattern, lit: [] };
  for (const tab of byId("languages").children) tab.ariaPressed = tab.textContent === code.title;
  byId("copied").textContent = "";
  drawCode();
  lightCode();
}

function citesRule(line, rule) {
  if (!line.includes("rule")) return false;
  const comment = tokens(line).find((token, place) => place % 4 === 1 && token) ?? "";
  const [, first, last = first] = /^\W+rules? (\d+)(?: to (\d+))?\b/.exec(comment) ?? [];
  return first <= rule && rule <= last;
}

function lightCode() {
  const rule = isForest ? undefined : reached[0]?.rule;
  const lit = (listing.lit = rule ? listing.lines.flatMap((line, place) => (citesRule(line, rule) ? place : [])) : []);
  const first = lit.find((place) => listing.lines[place].includes(`rule ${rule}:`)) ?? lit[0];
  if (lit.length) reveal(byId("code"), { offsetTop: first * LINE_HEIGHT, offsetHeight: 2 * LINE_HEIGHT });
  if (listing.isLong) drawCode();
  else byId("code").querySelectorAll(".line").forEach((row, place) => row.classList.toggle("lit", lit.includes(place)));
}

function codeLine(line, place) {
  const row = element("div", listing.lit.includes(place) ? "line lit" : "line");
  row.dataset.number = place + 1;
  (place <= listing.headEnd ? ["", line] : tokens(line)).forEach((token, kind) => {
    if (token) row.append(element("span", ["", "comment", "string", "keyword"][kind % 4], token));
  });
  return row;
}

// Short code is all there, for the browser to search. Of long code, the lines about those in view are.
function drawCode() {
  const { lines, isLong } = listing;
  const pane = byId("code");
  const top = Math.min(Math.floor(pane.scrollTop / LINE_HEIGHT), lines.length);
  const first = isLong ? Math.max(0, top - PAGE) : 0;
  const shown = lines.slice(first, isLong ? first + 2 * PAGE : undefined);
  const sheet = element("div", "", ...shown.map((line, offset) => codeLine(line, first + offset)));
  Object.assign(sheet.style, { paddingTop: `${first * LINE_HEIGHT}px`, height: `${lines.length * LINE_HEIGHT}px` });
  pane.replaceChildren(sheet);
  pane.onscroll = () => isLong && Math.abs(pane.scrollTop / LINE_HEIGHT - top) > PAGE / 2 && drawCode();
}

// Of long code, a selection of all the lines that are built means the whole program.
function copyWhole(event) {
  const rows = byId("code").querySelectorAll(".line");
  const isSelected = [rows[0], rows[rows.length - 1]].every((row) => getSelection().containsNode(row, true));
  if (!listing.isCopying && !(listing.isLong && isSelected)) return;
  event.clipboardData.setData("text/plain", listing.text);
  event.preventDefault();
  byId("copied").textContent = `Copied all ${count(listing.lines.length, "line")}`;
}

function startCode() {
  for (const code of content.code) {
    byId("languages").appendChild(element("button", "tab", code.title)).onclick = () => chooseLanguage(code);
  }
  document.addEventListener("copy", copyWhole);
  byId("code").onkeydown = (event) => {
    if (event.key !== "a" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    getSelection().selectAllChildren(byId("code"));
  };
  byId("copy").onclick = () => {
    listing.isCopying = true;
    document.execCommand("copy"); // unlike the clipboard's own interface, this works on any page
    listing.isCopying = false;
  };
  byId("save").onclick = () => {
    const href = URL.createObjectURL(new Blob([listing.text], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download: `model${listing.suffix}` }).click();
  };
  chooseLanguage(content.code[0]);
}

