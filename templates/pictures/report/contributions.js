// Each column's exact Shapley value for one record and one score, as `model.contributions` has it.
//
// For a column on a leaf's path, let `passes` be 1 if the record meets all its tests there, and
// `share` the part of the training rows that do. The leaf gives the column its amount times
// (passes − share) times the integral, from 0 to 1, of the other columns' product of
// passes·t + share·(1 − t). That is a polynomial, so a few Gauss-Legendre points give it exactly.
function contributions(cells, output) {
  const { points, weights, base, divisor, grown } = content.sum;
  const amounts = columns.map(() => 0);
  const passes = columns.map(() => 1);
  const share = columns.map(() => 1);
  const depthIn = columns.map(() => 0); // how many tests of each column the path has
  const tested = [];
  let mean = base[output];

  function credit(amount) {
    mean += tested.reduce((product, column) => product * share[column], amount);
    points.forEach((t, point) => {
      let product = amount * weights[point];
      for (const column of tested) product *= passes[column] * t + share[column] * (1 - t);
      for (const column of product ? tested : []) {
        amounts[column] += product * (passes[column] - share[column]) / (passes[column] * t + share[column] * (1 - t));
      }
    });
  }

  for (const tree of grown ? [grown] : content.trees) {
    if (!tree.outputs.includes(output)) continue;
    // A step goes down to a node, or else gives a column back what it had before its split.
    const steps = [{ at: 0, column: -1 }];
    while (steps.length) {
      const { at, column, passed, part } = steps.pop();
      if (column >= 0) {
        [passes[column], share[column]] = [passed, part];
        if (at === undefined) {
          if (--depthIn[column] === 0) tested.pop();
          continue;
        }
      }
      const next = tree.column[at];
      if (next < 0) {
        for (let entry = tree.valueStart[at]; entry < tree.valueStart[at + 1]; entry++) {
          if (tree.outputs[entry] === output) credit(tree.values[entry]);
        }
        continue;
      }
      if (depthIn[next]++ === 0) tested.push(next);
      steps.push({ column: next, passed: passes[next], part: share[next] });
      const own = taken(tree, at, cells);
      for (const child of childrenOf(tree, at)) {
        steps.push({ at: child, column: next, passed: child === own ? passes[next] : 0, part: share[next] * tree.share[child] });
      }
    }
  }
  return { base: mean / divisor, amounts: amounts.map((amount) => amount / divisor) };
}

