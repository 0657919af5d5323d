// The form. The generated JavaScript reads its cells and gives the answer; the page adds the reasons.
const MOST_STEPS = 40;
const MOST_BARS = 10;
const runnable = content.code.at(-1);
const plainNumber = (text) => (text.trim() ? Number(text.replace(/inf$/i, "Infinity")) : NaN);

function field(column) {
  const input = element(column.codes ? "select" : "input", "");
  column.words?.forEach((word, place) => input.append(new Option(word, place)));
  if (!column.codes) input.placeholder = "missing";
  input.value = column.start;
  byId("record").append(element("label", "", element("span", "", column.label), input));
  return input;
}

// A cell as the model reads it, in words, and why it passes no test if that is so.
function readingOf(column, input, number) {
  if (column.codes) {
    const cell = column.codes[input.value];
    const gap = ["unseen", "missing"][column.codes.length - 1 - cell];
    return { cell, gap, word: gap === "missing" ? null : column.words[cell] };
  }
  // Where some numbers stand for none, or none for a number, the words are of what was typed.
  const stated = column.hasGaps ? plainNumber(input.value) : number;
  const word = Number.isNaN(stated) ? null : column.counts ? dateText(stated, column.counts) : exact(stated);
  return { cell: number, gap: Number.isNaN(number) ? "missing" : undefined, word };
}

function fact(column, { word }, gap) {
  return `${column.label} is ${word ?? "missing"}${gap && word !== null ? content.reasons[gap] : ""}`;
}

// The step into a node, as `explain` words it.
function step(node, readings) {
  const place = node.tree.column[node.parent.at];
  const [column, reading, test] = [columns[place], readings[place], wording(node, "test")];
  const passes = column.codes ? membersOf(node.tree, node.at).includes(reading.cell) : !reading.gap;
  const said = fact(column, reading, passes ? undefined : reading.gap ?? "unlisted");
  const rest = test.slice(column.label.length);
  const namesNone = column.codes ? /^ is (?!.*[{=≠])/.test(rest) : rest === " is missing";
  if (!passes) {
    const taking = namesNone ? "takes the fallback branch" : `falls back on the branch ${test}`;
    return element("li", "fallback", `${said}, so it ${taking}`);
  }
  const met = test.replace(/ \(or (missing|unseen|missing or unseen)\)$/, "");
  const isPlain = column.codes && (reading.word === null || met === `${column.label} = ${reading.word}`);
  return element("li", "", isPlain ? said : `${said}, so ${met}`);
}

function drawSteps(readings) {
  if (isForest) {
    const gaps = columns.flatMap((column, place) => (readings[place].gap ? [fact(column, readings[place], readings[place].gap)] : []));
    fill(byId("steps"), gaps.map((said) => element("li", "fallback", `${said}, so it takes the branch that each split has for that`)));
    return;
  }
  const steps = [...litPath].slice(1).map((node, place) => Object.assign(step(node, readings), { value: place + 1 }));
  if (steps.length > MOST_STEPS) {
    const skipped = steps.slice(MOST_STEPS / 2, 1 - MOST_STEPS / 2);
    const fallbacks = skipped.filter((each) => each.className).length;
    const remark = `… ${skipped.length.toLocaleString("en")} more steps${fallbacks ? `, with ${count(fallbacks, "fallback")}` : ""}`;
    steps.splice(MOST_STEPS / 2, skipped.length, element("li", "skipped", remark));
  }
  fill(byId("steps"), steps.length ? steps : [element("li", "skipped", "Every record gets this answer.")]);
}

function drawContributions(readings, label) {
  const { names } = content.sum;
  const output = names.length === 1 ? 0 : content.watched ?? label;
  const { base, amounts } = contributions(readings.map(({ cell }) => cell), output);
  const total = amounts.reduce((sum, amount) => sum + amount, base);
  const isShare = !isForest && classes.length > 0;
  const goal = isShare ? `P(${names[output]})` : isForest ? `the score for ${names[output]}` : "the answer";
  byId("contributions-title").textContent = `What each column adds to ${goal}`;
  if (classes.length) {
    const favoured = names.length === 1 ? classes.length - 1 : output;
    byId("contributions").style.setProperty("--raises", classes[favoured].colour);
    byId("contributions").style.setProperty("--lowers", classes.length === 2 ? classes[1 - favoured].colour : "#a9b3bd");
  }

  const terms = columns.map((column, place) => ({ name: column.name, words: fact(column, readings[place]), amount: amounts[place] }))
    .filter(({ amount }) => Math.abs(amount) > 1e-13 * Math.abs(total))
    .sort((a, b) => Math.abs(b.amount) - Math.abs(a.amount));
  if (terms.length > MOST_BARS + 1) {
    const rest = terms.splice(MOST_BARS);
    terms.push({ words: count(rest.length, "other column"), amount: rest.reduce((sum, { amount }) => sum + amount, 0) });
  }
  const left = Math.max(0, ...terms.map(({ amount }) => -amount));
  const span = left + Math.max(0, ...terms.map(({ amount }) => amount));

  function row(className, words, amount, text, track = element("span", "track")) {
    const made = element("div", className, element("span", "", words), track, element("span", "amount", text));
    made.dataset.amount = amount;
    return made;
  }
  const level = (className, words, amount) => row(className, words, amount, isShare ? percent(Math.max(amount, 0)) : rounded(amount, isForest ? 4 : 6));
  const bars = terms.map(({ name, words, amount }) => {
    const bar = element("i", amount > 0 ? "raises" : "lowers");
    Object.assign(bar.style, { width: `${100 * Math.abs(amount) / span}%`, marginLeft: `${100 * (left + Math.min(amount, 0)) / span}%` });
    const made = row("term", words, amount, isShare ? `${amount < 0 ? "-" : "+"}${Math.abs(100 * amount).toFixed(2)}%` : signed(amount, 3), element("span", "track", bar));
    if (name !== undefined) made.dataset.column = name;
    return made;
  });
  // Rounding in the sum would show as a tiny probability where there is none.
  const end = Math.abs(total) < 1e-12 * Math.abs(base) ? 0 : total;
  fill(byId("contributions"), [level("base", "the mean in training", base), ...bars, level("total", goal, end)]);
}

function chancesText(shares) {
  const likeliest = shares.map((share, index) => index).filter((index) => shares[index] > 0).sort((a, b) => shares[b] - shares[a]);
  const named = content.watched === null ? likeliest.slice(0, 3) : [content.watched];
  return named.map((index) => `P(${classes[index].name}) ${percent(shares[index])}`).join(", ");
}

function tryRecord(generated, inputs) {
  const raw = columns.map((column, place) => [column.name, column.codes ? column.values[inputs[place].value] : inputs[place].value]);
  const record = Object.fromEntries(raw);
  let answer, readings;
  try {
    answer = generated.predict(record);
    // The code leaves out a column that has no bearing on any answer.
    const read = new Map(Object.values(generated.read(record)).map((cell, place) => [runnable.reads[place], cell]));
    readings = columns.map((column, place) => readingOf(column, inputs[place], read.get(column.name) ?? plainNumber(inputs[place].value)));
  } catch (refusal) {
    byId("answer").textContent = "No answer";
    byId("citation").textContent = refusal.message;
  }
  follow(readings?.map(({ cell }) => cell));
  const leaf = isForest ? undefined : reached[0];
  byId("why").hidden = !readings;
  byId("result").style.background = leaf ? wording(leaf, "fill") : "";
  byId("chances").textContent = readings && classes.length ? chancesText(generated.predictProba(record)) : "";
  if (readings) {
    const label = generated.CLASSES?.indexOf(answer) ?? -1;
    const number = () => (leaf ? wording(leaf, "verdict") : rounded(answer));
    byId("answer").textContent = typeof answer === "string" ? answer : classes[label]?.name ?? number();
    byId("citation").textContent = leaf ? citation(leaf) : "";
    drawSteps(readings);
    drawContributions(readings, Math.max(label, 0));
    openPathOnly();
  }
  redraw();
  lightCode();
}

function startForm(generated) {
  const inputs = columns.map(field);
  byId("record").oninput = () => tryRecord(generated, inputs);
  byId("record").onsubmit = (event) => event.preventDefault();
  tryRecord(generated, inputs);
}

