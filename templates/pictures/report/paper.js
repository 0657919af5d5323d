// The screen folds and scrolls, so paper gets a sheet of its own, with every rule and line.
function* wholeTree() {
  const stack = [roots[0]];
  while (stack.length) {
    const node = stack.pop();
    yield nodeRow(node, !node.rule, false);
    for (const child of [...node.children].reverse()) stack.push(child);
  }
}

function* paperParts() {
  if (!isForest) {
    yield element("h2", "", "Tree");
    yield* wholeTree();
  }
  yield element("h2", "", `All ${count(leaves.length, "rule")}`);
  for (const leaf of leaves) yield ruleRow(leaf, false);
  yield element("h2", "", `${listing.title}, all ${count(listing.lines.length, "line")}`);
  for (const [place, line] of listing.lines.entries()) {
    const row = element("div", "line", element("span", "", line));
    row.dataset.number = place + 1;
    yield row;
  }
}

function startPaper() {
  const lay = (isWanted) => fill(byId("paper"), isWanted ? paperParts() : []);
  addEventListener("beforeprint", () => lay(true));
  addEventListener("afterprint", () => lay(false));
  byId("print").onclick = () => print();
}

