// The rules, with their filters.
const plain = (text) => text.toLowerCase().replace(/\s/g, "").replaceAll("<=", "≤").replaceAll(">=", "≥").replaceAll("!=", "≠");
const amountsOf = ({ tree, at }) => tree.values.slice(tree.valueStart[at], tree.valueStart[at + 1]);
const height = (leaf) => leaf.tree.height?.[leaf.at] ?? Math.max(0, ...amountsOf(leaf).map(Math.abs));
const ORDERS = {
  number: () => 0,
  rows: (a, b) => b.tree.rows[b.at] - a.tree.rows[a.at],
  [content.trees[0].sortsBy ?? "amount"]: (a, b) => height(b) - height(a),
};
let plainTexts;

function ruleRow(leaf, isLit) {
  const clauses = clausesOf(leaf);
  const premise = element("div", "", clauses?.length ? "" : clauses ? "always" : content.never);
  clauses?.forEach((text, place) => premise.append(element("span", "clause", element("b", "and", place ? "and " : "if "), texts[text]), " "));
  const tree = isForest ? `${wording(roots[leaf.number], "test")}, ` : "";
  return element("div", isLit ? "rule lit" : "rule", answerOf(leaf), " ", element("span", "faint", tree + citation(leaf)), premise);
}

// The name of a class means that class, and "rule 3" that rule: as mere letters they are in most.
function wordsTest(typed) {
  const wanted = plain(typed);
  const names = classes.map(({ name }) => name);
  const index = names.includes(typed.trim()) ? names.indexOf(typed.trim()) : names.map(plain).indexOf(wanted);
  if (index >= 0) return (leaf) => leaf.favours?.includes(index);
  const [, noun, number] = /^(rule|tree)(\d+)$/.exec(wanted) ?? [];
  if (noun) return (leaf) => (noun === "rule" ? leaf.rule : leaf.number) === Number(number);
  plainTexts ??= texts.map(plain);
  const has = plainTexts.map((text) => text.includes(wanted));
  return (leaf) => has[leaf.tree.verdict[leaf.at]] || (leaf.clauses ??= clausesOf(leaf))?.some((text) => has[text]);
}

function keptRules() {
  const choice = byId("class").value;
  let kept = choice === "record" ? reached : leaves;
  if (/\d/.test(choice)) kept = kept.filter((leaf) => leaf.favours?.includes(Number(choice)));
  if (byId("filter").value.trim()) kept = kept.filter(wordsTest(byId("filter").value));
  return [...kept].sort(ORDERS[byId("order").value]);
}

function drawRules(most = PAGE) {
  const kept = keptRules();
  const all = count(leaves.length, "rule");
  byId("matches").textContent = kept.length < leaves.length ? `${kept.length.toLocaleString("en")} of ${all}` : all;
  const shown = kept.filter((leaf, place) => place < most || (!isForest && litPath.has(leaf)));
  const rows = shown.map((leaf) => ruleRow(leaf, litPath.has(leaf)));
  if (shown.length < kept.length) rows.push(moreButton(kept.length - shown.length, () => drawRules(2 * most)));
  if (!kept.length) rows.push(element("p", "none faint", "No rule matches."));
  fill(byId("rules"), rows);
}

function startRules() {
  const choices = [["all", "all rules"], ...(isForest ? [["record", "those of the record"]] : [])];
  classes.forEach(({ name }, index) => choices.push([index, `for ${name}`]));
  fill(byId("class"), choices.map(([value, text]) => new Option(text, value)));
  byId("class").hidden = choices.length === 1;
  fill(byId("order"), Object.keys(ORDERS).map((name) => new Option(`by ${name}`, name)));
  for (const id of ["class", "order", "filter"]) {
    byId(id).oninput = () => {
      drawRules();
      byId("rules").scrollTop = 0;
    };
  }
}

