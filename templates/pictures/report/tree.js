// The tree, or each tree of a forest, as rows that fold. Long lists are built as they are asked for.
const DEEPEST_INDENT = 20;
const fitsWhole = allNodes.reduce((sum, nodes) => sum + nodes.length, 0) <= 40;
const everyTree = { children: roots };
let opened = new Set();
let pickedClass = -1;

function classBar(node) {
  const bar = element("span", "shares");
  for (const [index, share] of node.tree.bar[node.at]) {
    const part = bar.appendChild(element("i", pickedClass < 0 || index === pickedClass ? "" : "dim"));
    Object.assign(part.style, { background: classes[index].colour, width: `${share}%` });
    part.title = `${classes[index].name} ${share}%`;
  }
  return bar;
}

function nodeRow(node, isOpen, isLit) {
  const indent = element("span", "indent");
  indent.style.setProperty("--depth", Math.min(node.depth, DEEPEST_INDENT));
  const depth = node.depth > DEEPEST_INDENT ? `(depth ${node.depth}) ` : "";
  // A forest's folded tree shows what it adds for the record.
  const shown = (isLit && isForest && !node.parent && reached[node.number]) || node;
  const test = element("span", "test", depth + wording(node, "test"), shown === node || isOpen ? " " : " adds ", isOpen ? "" : answerOf(shown));
  const remark = isOpen ? wording(node, isForest ? "evidence" : "size") : citation(shown);
  const figures = element("span", "figures", element("span", "faint", remark), classes.length && !isForest ? classBar(node) : "");
  const row = element("div", isLit && (isOpen || shown === node) ? "node lit" : "node", indent, element("span", "arrow"), element("span", "words", test, figures));
  if (!node.rule) row.ariaExpanded = isOpen;
  return row;
}

function foldingRow(node) {
  const row = nodeRow(node, opened.has(node), litPath.has(node));
  if (!node.rule) {
    Object.assign(row, { tabIndex: 0, role: "button" });
    row.onclick = () => {
      if (!opened.delete(node)) openAlongPath(node);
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

function openAlongPath(from) {
  for (let node = from; node && !node.rule; node = node.children.find((child) => litPath.has(child))) opened.add(node);
}

function drawTree() {
  const rows = [];
  const stack = [everyTree];
  while (stack.length) {
    const node = stack.pop();
    if (node !== everyTree) {
      rows.push(node instanceof Element ? node : foldingRow(node));
      if (!opened.has(node)) continue;
    }
    const most = node.most ?? PAGE;
    const shown = node.children.filter((child, place) => place < most || (child.parent && litPath.has(child)));
    if (shown.length < node.children.length) {
      stack.push(moreButton(node.children.length - shown.length, () => {
        node.most = 2 * most;
        drawTree();
      }));
    }
    while (shown.length) stack.push(shown.pop());
  }
  fill(byId("tree"), rows);
}

// Opens whole levels, or as much of the next one as keeps to about `room` more rows.
function unfold(room) {
  const queue = [...roots];
  for (const node of queue) {
    if (!opened.has(node) && !node.rule && room > 0) {
      opened.add(node);
      room -= node.children.length;
    }
    if (opened.has(node)) node.children.forEach((child) => queue.push(child));
  }
}

// Closes all but the record's path. Of a forest, the trees that were open stay so.
function openPathOnly() {
  const wanted = isForest && opened.size ? roots.filter((root) => opened.has(root)) : roots.slice(0, 1);
  opened = new Set();
  if (fitsWhole) unfold(Infinity);
  wanted.forEach(openAlongPath);
}

function foldAll() {
  opened = new Set(isForest ? [] : roots.filter((root) => !root.rule));
}

