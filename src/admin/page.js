// Whatever comes from the server goes into the page as text, and never as markup.

const POINTS = 120; // One a second.
const BOX = { width: 172, height: 44, gapX: 56, gapY: 14, characters: 23 };
const cards = new Map();

const count = (number) => Math.round(number).toLocaleString("en");

function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return `${count(bytes / 1024 ** power)} ${["B", "KB", "MB", "GB"][power]}`;
}

function element(name, text) {
  return Object.assign(document.createElement(name), { textContent: text });
}

function shape(name, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.textContent = text;
  return made;
}

const shorten = (text, length) => ([...text].length > length ? [...text].slice(0, length - 1).join("") + "…" : text);

function drawGraph(svg, { boxes, arrows }) {
  const left = (box) => 1 + box.column * (BOX.width + BOX.gapX);
  const top = (box) => 1 + box.row * (BOX.height + BOX.gapY);
  svg.setAttribute("width", Math.max(...boxes.map(left)) + BOX.width + 1);
  svg.setAttribute("height", Math.max(...boxes.map(top)) + BOX.height + 1);
  for (const { from, to, label } of arrows) {
    const [x1, y1] = [left(boxes[from]) + BOX.width, top(boxes[from]) + BOX.height / 2];
    const [x2, y2] = [left(boxes[to]), top(boxes[to]) + BOX.height / 2];
    const turn = y2 > y1 ? x1 + 6 : x2 - 16;
    svg.append(shape("path", { d: `M${x1} ${y1}H${turn}V${y2}H${x2}m-6 -4l6 4l-6 4` }));
    if (label) svg.append(shape("text", { x: x2 - BOX.gapX + 9, y: y2 - 6 }, shorten(label.replace(/^on_/, ""), 7)));
  }
  for (const box of boxes) {
    const group = shape("g", { class: box.input ? "input" : "", transform: `translate(${left(box)} ${top(box)})` });
    group.append(
      shape("title", {}, box.detail),
      shape("rect", { width: BOX.width, height: BOX.height, rx: box.input ? 14 : 4 }),
      shape("text", { x: 10, y: 18, class: "kind" }, box.kind),
      shape("text", { x: 10, y: 34 }, shorten(box.detail, BOX.characters)),
    );
    svg.append(group);
  }
}

function plot(figure, values, value, format) {
  figure.querySelector("b").textContent = value === null ? "–" : format(value);
  if (value === null) return;
  values.push(value);
  values.splice(0, values.length - POINTS);
  const [highest, last] = [Math.max(...values, 1), Math.max(values.length - 1, 20)];
  const points = values.map((each, i) => `${last - values.length + 1 + i},${100 - (96 * each) / highest}`).join(" ");
  const svg = figure.querySelector("svg");
  svg.setAttribute("viewBox", `0 0 ${last} 101`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.replaceChildren(
    shape("title", {}, `At most ${format(highest)} in the last ${values.length} seconds`),
    shape("polygon", { points: `${last - values.length + 1},101 ${points} ${last},101` }),
    shape("polyline", { points }),
  );
}

// Rebuilt only on a change, so that it can be selected and copied.
function showErrors(list, errors, named) {
  const latest = JSON.stringify(errors[0] ?? "");
  if (list.latest === latest) return;
  list.latest = latest;
  list.replaceChildren(
    ...errors.map(({ time, who, text }) => {
      const item = element("li", named && who ? `${who}: ${text}` : text);
      item.prepend(element("time", new Date(time).toLocaleTimeString()));
      return item;
    }),
  );
}

function showAlarm(paragraph, lines) {
  const text = lines.filter(Boolean).join("\n");
  if (paragraph.textContent !== text) paragraph.textContent = text;
  paragraph.hidden = !text;
}

function cardOf(flow) {
  const drawing = JSON.stringify([flow.guarantee, flow.boxes, flow.arrows]);
  if (cards.get(flow.name)?.drawing !== drawing) {
    const section = document.querySelector("#flow").content.firstElementChild.cloneNode(true);
    section.querySelector(".name").textContent = flow.name;
    section.querySelector(".guarantee").textContent = flow.guarantee;
    drawGraph(section.querySelector(".graph svg"), flow);
    cards.get(flow.name)?.section.remove();
    cards.set(flow.name, { section, drawing, rates: [], lags: [] });
    document.querySelector("main").append(section);
  }
  return cards.get(flow.name);
}

function showFlow(flow, time) {
  const card = cardOf(flow);
  const find = (selector) => card.section.querySelector(selector);
  find(".state").textContent = find(".state").dataset.state = flow.state ?? "not run here";
  showAlarm(find(".alarm"), [flow.waiting_for ?? flow.problem]);
  const handled = flow.messages - card.messages;
  plot(find(".rate"), card.rates, handled >= 0 && time > card.time ? (1000 * handled) / (time - card.time) : null, count);
  plot(find(".lag"), card.lags, flow.lag ?? flow.lag_bytes, flow.lag === null ? size : count);
  Object.assign(card, { messages: flow.messages, time });
  const facts = [
    ["Messages", flow.messages, count],
    ["Commits", flow.commits, count],
    ["Retries", flow.retries, count],
    ["Repeats", flow.repeats, count],
    ["Dead letters", flow.dead_letters, count],
    ["Journal", flow.journal_depth, count],
    ["Retained WAL", flow.retained_wal_bytes, size],
  ].filter(([, value]) => value !== null);
  find("dl").replaceChildren(...facts.flatMap(([name, value, format]) => [element("dt", name), element("dd", format(value))]));
  showErrors(find(".errors"), flow.errors, false);
}

function show(status) {
  for (const [name, card] of cards) {
    if (!status.flows.some((flow) => flow.name === name) && cards.delete(name)) card.section.remove();
  }
  for (const flow of status.flows) showFlow(flow, status.time);
  const stuck = status.flows.filter((flow) => flow.waiting_for).length;
  document.title = stuck ? `(${stuck}) txflow` : "txflow";
  document.querySelector("#version").textContent = status.version;
  document.querySelector("#summary").textContent = stuck ? `${stuck} of ${status.flows.length} flows stuck` : "No flow is stuck";
  showAlarm(document.querySelector("#alarm"), [
    status.oldest_doubt_seconds > 2 && `In doubt: ${status.doubts}, the oldest for ${status.oldest_doubt_seconds} s. See txflow in-doubt list.`,
    status.heuristic_outcomes && `Heuristic outcomes: ${status.heuristic_outcomes}. See txflow in-doubt list.`,
  ]);
  document.querySelector("#others").hidden = !status.errors.length;
  showErrors(document.querySelector("#others .errors"), status.errors, true);
}

async function refresh() {
  setTimeout(refresh, 1000);
  const status = await fetch("status.json", { signal: AbortSignal.timeout(5000) }).then((reply) => reply.json()).catch(() => null);
  if (status) show(status);
  else showAlarm(document.querySelector("#alarm"), ["txflow does not answer. These figures are old."]);
}

refresh();
