// Only the view that shows is drawn.
function redraw() {
  if (byId("rules").hidden) {
    drawTree();
    if (!isForest) reveal(byId("tree"), reached[0]?.row);
  } else {
    drawRules();
    if (!isForest) reveal(byId("rules"), byId("rules").querySelector(".lit"));
  }
}

function showView(view) {
  for (const [name, tools] of [["tree", "tree-tools"], ["rules", "rule-tools"]]) {
    byId(name).hidden = byId(tools).hidden = name !== view;
    byId(`show-${name}`).ariaPressed = name === view;
  }
  redraw();
}

// Many classes cannot be told apart by colour alone, so the legend picks one out in bars and rules.
function pickClass(index) {
  pickedClass = index === pickedClass ? -1 : index;
  [...byId("legend").children].forEach((button, place) => (button.ariaPressed = place === pickedClass));
  byId("class").value = pickedClass < 0 ? "all" : pickedClass;
  redraw();
}

byId("show-tree").onclick = () => showView("tree");
byId("show-rules").onclick = () => showView("rules");
byId("unfold").onclick = () => {
  unfold(PAGE);
  drawTree();
};
byId("fold").onclick = () => {
  foldAll();
  drawTree();
};
[...byId("legend").children].forEach((button, index) => (button.onclick = () => pickClass(index)));
startRules();
startCode();
startPaper();

// The form runs the very text that the JavaScript tab shows, as a module of its own.
window.startForm = startForm;
const given = ["predict", ...(classes.length ? ["CLASSES", "predictProba"] : []), runnable.reads.length ? "read" : "read: () => ({})"];
const module = element("script", "", `${runnable.text}\nwindow.startForm({ ${given.join(", ")} });`);
module.type = "module";
document.body.append(module);
