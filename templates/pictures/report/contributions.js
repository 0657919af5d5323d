// Each column's exact Shapley value for one record and one score, as `model.contributions` has it.
//
// For a column on a leaf's path, let `passes` be 1 if the record meets all its tests there, and
// `share` the part of the training rows that do. The leaf gives the column its amount times
// (passes − share) times the integral, from 0 to 1, of the other columns' product of
// passes·t + share·(1 − t). That is a polynomial, so a few Gauss-Legendre points give it exactly.
function contributions(cells, output) {
  const { points, weights, base, divisor, grown } = content.sum;
  const amounts = columns.map(() => 0);
  let mean = base[output];

  function credit(amount, tests) {
    mean += tests.reduce((product, { share }) => product * share, amount);
    points.forEach((t, point) => {
      const factor = ({ passes, share }) => passes * t + share * (1 - t);
      const whole = tests.reduce((product, test) => product * factor(test), amount * weights[point]);
      if (whole) for (const test of tests) amounts[test.column] += whole * (test.passes - test.share) / factor(test);
    });
  }

  for (const tree of (grown ? [grown] : content.trees).filter(({ outputs }) => outputs.includes(output))) {
    const stack = [[0, []]]; // a node, and each column on its path with its `passes` and `share`
    while (stack.length) {
      const [at, tests] = stack.pop();
      for (let entry = tree.valueStart[at]; entry < tree.valueStart[at + 1]; entry++) {
        if (tree.outputs[entry] === output) credit(tree.values[entry], tests);
      }
      const children = childrenOf(tree, at);
      if (!children.length) continue;
      const [column, own] = [tree.column[at], taken(tree, at, cells)];
      const { passes = 1, share = 1 } = tests.find((test) => test.column === column) ?? {};
      const others = tests.filter((test) => test.column !== column);
      for (const child of children) {
        stack.push([child, [...others, { column, passes: child === own ? passes : 0, share: share * tree.share[child] }]]);
      }
    }
  }
  return { base: mean / divisor, amounts: amounts.map((amount) => amount / divisor) };
}
