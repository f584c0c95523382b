// Every value is precomputed: this script only displays those of the selected size.
const stops = JSON.parse(document.getElementById("stops").textContent);
const explorer = document.getElementById("explorer");
const slider = document.getElementById("slider");
const figure = document.querySelector("figure svg");
const frame = figure.getElementById("frame").getBBox();

const cursor = document.createElementNS(figure.namespaceURI, "line");
cursor.id = "cursor";
cursor.setAttribute("y1", frame.y);
cursor.setAttribute("y2", frame.y + frame.height);

function updateDisplay() {
  const stop = stops[slider.value];
  document.getElementById("size").textContent = stop.size;
  slider.setAttribute("aria-valuetext", `${stop.size} training samples`);
  explorer.querySelectorAll("dd").forEach((cell, index) => { cell.textContent = stop.values[index]; });
  for (const end of ["x1", "x2"]) cursor.setAttribute(end, frame.x + stop.position * frame.width);
}

slider.addEventListener("input", () => {
  figure.append(cursor);
  updateDisplay();
});
updateDisplay();
explorer.hidden = false;
