// The model as the page holds it. Each tree is arrays, with its nodes breadth first.
const content = JSON.parse(document.getElementById("content").textContent);
const { texts, classes, columns } = content;
const isForest = !content.sum.grown;

function childrenOf(tree, at) {
  const children = [];
  for (let child = tree.childStart[at]; child < tree.childStart[at + 1]; child++) children.push(child);
  return children;
}

const membersOf = (tree, at) => tree.members.slice(tree.memberStart[at], tree.memberStart[at + 1]);

// The child that a record goes on to. `cells` has each column's number or code.
function taken(tree, at, cells) {
  const cell = cells[tree.column[at]];
  const children = childrenOf(tree, at);
  if (columns[tree.column[at]].codes) return children.find((child) => membersOf(tree, child).includes(cell)) ?? tree.fallback[at];
  return Number.isNaN(cell) ? tree.fallback[at] : children[cell <= tree.cut[at] ? 0 : 1];
}

// An object for each node, with its children in the order that code tests them.
function nodesOf(tree, number) {
  const nodes = tree.rule.map((rule, at) => (
    { tree, number, at, rule, first: rule, last: rule, depth: 0, children: [] }
  ));
  for (const node of nodes.filter((each) => !each.rule)) {
    node.children = childrenOf(tree, node.at).map((child) => nodes[child]);
    node.children.push(...node.children.splice(tree.fallback[node.at] - tree.childStart[node.at], 1));
    for (const child of node.children) Object.assign(child, { parent: node, depth: node.depth + 1 });
  }
  for (const node of nodes.filter((each) => !each.rule).reverse()) {
    Object.assign(node, { first: node.children[0].first, last: node.children.at(-1).last });
  }
  for (const [at, label] of tree.favoured) (nodes[at].favours ??= []).push(label);
  return nodes;
}

const allNodes = content.trees.map(nodesOf);
const roots = allNodes.map((nodes) => nodes[0]);
const leaves = allNodes.flatMap((nodes) => nodes.filter((node) => node.rule).sort((a, b) => a.rule - b.rule));
const wording = (node, field) => texts[node.tree[field][node.at]];

// A rule's conditions, as places in `texts`: the last on each column. Null if no record meets them.
function clausesOf(leaf) {
  const path = [];
  for (let node = leaf; node.parent; node = node.parent) path.push([node.tree.column[node.parent.at], node.tree.asks[node.at]]);
  const clauses = [...new Map(path.reverse().filter(([, text]) => text !== 0)).values()];
  return clauses.includes(null) ? null : clauses;
}

// What the form's record reaches: a leaf of each tree, and the nodes on the way.
let reached = [];
let litPath = new Set();

function follow(cells) {
  litPath = new Set();
  reached = (cells ? allNodes : []).map((nodes) => {
    let [node] = nodes;
    for (; !node.rule; node = nodes[taken(node.tree, node.at, cells)]) litPath.add(node);
    litPath.add(node);
    return node;
  });
}

