// Users' text reaches the page only as text nodes. Long lists are built as they come into view.
const content = JSON.parse(document.getElementById("content").textContent);
const byId = (id) => document.getElementById(id);
const PAGE = 200; // rows built at a time
const DEEPEST_INDENT = 24;

const nodes = content.nodes.map(([parent, test, rule, answer, citation, size, fill, shares]) => (
  { parent, test, rule, answer, citation, size, fill, shares, children: [], depth: 0, open: false }
));
const leaves = nodes.filter((node) => node.rule); // in the order of their rules
for (const node of nodes) {
  node.parent = nodes[node.parent];
  node.parent?.children.push(node);
  node.depth = node.parent ? node.parent.depth + 1 : 0;
}
let litRule = 0;
let litPath = new Set();

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function answerOf(node) {
  const answer = element("span", "answer", node.answer);
  answer.style.background = node.fill;
  return answer;
}

function reveal(pane, row) {
  if (!row) return;
  const top = row.offsetTop - pane.scrollTop;
  if (top < 0 || top + row.offsetHeight > pane.clientHeight) {
    pane.scrollTop = row.offsetTop - 0.7 * pane.clientHeight; // what leads to it lies above
  }
}

function moreButton(count, onClick) {
  const button = element("button", "more", `Show more (${count.toLocaleString("en")} left)`);
  button.onclick = onClick;
  return button;
}

// The tree

function nodeRow(node) {
  const indent = element("span", "indent");
  indent.style.width = `${16 * Math.min(node.depth, DEEPEST_INDENT)}px`;
  const shares = element("span", "shares");
  for (const [colour, percent] of node.shares) {
    const part = shares.appendChild(element("i", ""));
    Object.assign(part.style, { background: colour, width: `${percent}%` });
  }
  shares.hidden = !node.shares.length;
  const depth = node.depth > DEEPEST_INDENT ? `(depth ${node.depth}) ` : "";
  const row = element(
    "div", litPath.has(node) ? "node lit" : "node",
    indent, element("span", "arrow"), element("span", "test", depth + node.test, answerOf(node)),
    element("span", "faint", node.open ? node.size : node.citation), shares,
  );
  if (!node.rule) {
    Object.assign(row, { tabIndex: 0, role: "button", ariaExpanded: node.open });
    row.onclick = () => {
      node.open = !node.open;
      drawTree();
      node.row.focus({ preventScroll: true });
    };
    row.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      row.click();
    };
  }
  return (node.row = row);
}

function drawTree() {
  const rows = document.createDocumentFragment();
  const stack = [nodes[0]];
  while (stack.length) {
    const node = stack.pop();
    if (node instanceof Element) {
      rows.append(node);
      continue;
    }
    rows.append(nodeRow(node));
    if (!node.open) continue;
    const most = node.most ?? PAGE;
    const shown = node.children.filter((child, place) => place < most || litPath.has(child));
    if (shown.length < node.children.length) {
      stack.push(moreButton(node.children.length - shown.length, () => {
        node.most = 2 * most;
        drawTree();
      }));
    }
    while (shown.length) stack.push(shown.pop());
  }
  byId("tree").replaceChildren(rows);
}

// Opens whole levels, or as much of the next one as keeps to about `room` more rows.
function unfold(room) {
  const queue = [nodes[0]];
  for (const node of queue) {
    if (!node.open && !node.rule && room > 0) {
      node.open = true;
      room -= node.children.length;
    }
    if (node.open) node.children.forEach((child) => queue.push(child));
  }
}

// The rules

function ruleRow(leaf) {
  const clauses = content.rules[leaf.rule - 1].map((text) => element("span", "clause", content.texts[text]));
  const premise = element("div", "");
  clauses.forEach((clause, place) => premise.append(element("b", "and", place ? " and " : "if "), clause));
  const className = leaf.rule === litRule ? "rule lit" : "rule";
  return element("div", className, answerOf(leaf), element("span", "faint", leaf.citation), premise);
}

function drawRules(most = PAGE) {
  const wanted = byId("filter").value.toLowerCase();
  const has = (text) => text.toLowerCase().includes(wanted);
  const matching = content.texts.map(has);
  const kept = leaves.filter((leaf) => (
    has(leaf.answer) || has(leaf.citation) || content.rules[leaf.rule - 1].some((text) => matching[text])
  ));
  const shown = kept.filter((leaf, place) => place < most || leaf.rule === litRule);
  const rows = document.createDocumentFragment();
  shown.forEach((leaf) => rows.append(ruleRow(leaf)));
  if (shown.length < kept.length) rows.append(moreButton(kept.length - shown.length, () => drawRules(2 * most)));
  if (!kept.length) rows.append(element("div", "rule faint", "No rule has those words."));
  byId("rules").replaceChildren(rows);
}

// The code

const STRING = String.raw`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`;
const KEYWORD = String.raw`\b(?:if|elif|else|return|def|function|switch|case|default|const|export|in|not|and|or)\b`;
const COMMENTS = { Python: "#.*", C: String.raw`/\*.*|^ \*.*`, JavaScript: String.raw`/[/*].*|^ \*.*` };
const LINE_HEIGHT = 19;
let listing;

function tokens(line) {
  return line.split(listing.pattern); // plain text, then a string, a comment and a keyword, in turn
}

function chooseLanguage(language) {
  const lines = content.code[language].trimEnd().split("\n");
  const pattern = new RegExp(`(${STRING})|(${COMMENTS[language]})|(${KEYWORD})`);
  listing = { lines, pattern, lit: new Set() };
  for (const tab of byId("languages").children) tab.ariaPressed = tab.textContent === language;
  lightCode();
}

function lightCode() {
  const mark = `rule ${litRule}:`;
  const cites = (token, place) => place % 4 === 2 && token?.replace(/^\W+/, "").startsWith(mark);
  listing.lit = new Set();
  listing.lines.forEach((line, place) => {
    if (line.includes(mark) && tokens(line).some(cites)) listing.lit.add(place);
  });
  const pane = byId("code");
  drawCode();
  const [first = 0] = listing.lit;
  reveal(pane, { offsetTop: first * LINE_HEIGHT, offsetHeight: 2 * LINE_HEIGHT });
  drawCode();
}

// Short code is all there, for the browser to search and copy. Of long code, the lines in view are.
function drawCode() {
  const { lines } = listing;
  const pane = byId("code");
  const isLong = lines.length > 10 * PAGE;
  const first = isLong ? Math.max(0, Math.min(Math.floor(pane.scrollTop / LINE_HEIGHT), lines.length) - PAGE) : 0;
  const sheet = element("div", "");
  Object.assign(sheet.style, { paddingTop: `${first * LINE_HEIGHT}px`, height: `${lines.length * LINE_HEIGHT}px` });
  lines.slice(first, isLong ? first + 2 * PAGE : undefined).forEach((line, offset) => {
    const row = element("div", listing.lit.has(first + offset) ? "line lit" : "line");
    row.dataset.number = first + offset + 1;
    tokens(line).forEach((token, place) => {
      if (token) row.append(element("span", ["", "string", "comment", "keyword"][place % 4], token));
    });
    sheet.append(row);
  });
  pane.replaceChildren(sheet);
  pane.onscroll = isLong ? drawCode : null;
}

// The form

function field(column) {
  const input = element(column.labels ? "select" : "input", "");
  column.labels?.forEach((label, code) => input.append(new Option(label, code)));
  if (!column.labels) input.placeholder = "missing";
  input.value = column.start;
  byId("record").append(element("label", "", element("span", "", column.label), input));
  return () => [column.name, column.labels ? column.values[input.value] : input.value];
}

function tryRecord(generated, fields) {
  const record = Object.fromEntries(fields.map((read) => read()));
  let leaf;
  try {
    byId("answer").textContent = String(generated.predict(record));
    leaf = leaves[generated.rule(record) - 1];
    byId("citation").textContent = leaf.citation;
  } catch (refusal) {
    byId("answer").textContent = "No answer";
    byId("citation").textContent = refusal.message;
  }
  byId("result").style.background = leaf?.fill ?? "";
  litRule = leaf?.rule ?? 0;
  litPath = new Set();
  for (let node = leaf; node; node = node.parent) {
    litPath.add(node);
    node.open = !node.rule;
  }
  redraw();
  lightCode();
}

function redraw() {
  drawTree();
  drawRules();
  reveal(byId("tree"), leaves[litRule - 1]?.row);
  reveal(byId("rules"), byId("rules").querySelector(".lit"));
}

function showView(view) {
  for (const [name, tools] of [["tree", "tree-tools"], ["rules", "rule-tools"]]) {
    byId(name).hidden = byId(tools).hidden = name !== view;
    byId(`show-${name}`).ariaPressed = name === view;
  }
  redraw();
}

byId("show-tree").onclick = () => showView("tree");
byId("show-rules").onclick = () => showView("rules");
byId("filter").oninput = () => drawRules();
byId("unfold").onclick = () => {
  unfold(PAGE);
  drawTree();
};
byId("fold").onclick = () => {
  for (const node of nodes) node.open = !node.parent && !node.rule;
  drawTree();
};
for (const language of Object.keys(content.code)) {
  byId("languages").appendChild(element("button", "tab", language)).onclick = () => chooseLanguage(language);
}
unfold(nodes.length <= 40 ? 40 : 6);
chooseLanguage("Python");

// The form runs the very text that the JavaScript tab shows, as a module of its own.
window.startForm = (generated) => {
  const fields = content.columns.map(field);
  byId("record").oninput = () => tryRecord(generated, fields);
  byId("record").onsubmit = (event) => event.preventDefault();
  tryRecord(generated, fields);
};
const module = element("script", "", `${content.code.JavaScript}\nwindow.startForm({ predict, rule });`);
module.type = "module";
document.body.append(module);
