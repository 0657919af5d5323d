// Users' text reaches the page only as text nodes. Numbers read as they do in the commands.
const byId = (id) => document.getElementById(id);
const PAGE = 200; // rows built at a time
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child); // there may be too many to spread
}

const scientific = (number) => number.toExponential().replace(/e([+-])(\d)$/, "e$10$2");

function exact(number) {
  const size = Math.abs(number);
  if (size === Infinity) return number > 0 ? "inf" : "-inf";
  return size && (size < 1e-4 || size >= 1e16) ? scientific(number) : String(number);
}

function rounded(number, digits = 6) {
  const size = Math.abs(number);
  return size >= 10 ** (digits - 1) && size < 1e16 ? number.toFixed(0) : exact(Number(number.toPrecision(digits)));
}

const signed = (number, digits) => (number < 0 ? "-" : "+") + rounded(Math.abs(number), digits);

function percent(share) {
  if (share > 0 && share < 1e-6) return "<0.0001%";
  const text = rounded(100 * share, 3);
  return text === "100" && share < 1 - 1e-12 ? ">99.9%" : `${text}%`;
}

function dateText(number, counts) {
  const text = new Date(1000 * number * (counts === "days" ? 86400 : 1)).toISOString();
  return { days: text.slice(0, 10), seconds: text.slice(0, 19).replace("T", " "), clock: text.slice(11, 19) }[counts];
}

function citation(node) {
  const rules = node.first === node.last ? `rule ${node.first}` : `rules ${node.first}–${node.last}`;
  return [rules, wording(node, "evidence")].filter(Boolean).join(": ");
}

function answerOf(node) {
  const answer = element("span", node.rule ? "answer" : "answer folded", wording(node, "verdict"));
  answer.style.background = wording(node, "fill");
  return answer;
}

function moreButton(left, onClick) {
  const button = element("button", "tool", `Show more (${left.toLocaleString("en")} left)`);
  button.onclick = onClick;
  return button;
}

function reveal(pane, row) {
  if (!row) return;
  const top = row.offsetTop - pane.scrollTop;
  if (top < 0 || top + row.offsetHeight > pane.clientHeight) {
    pane.scrollTop = row.offsetTop + row.offsetHeight - 0.9 * pane.clientHeight; // what leads to it lies above
  }
}

