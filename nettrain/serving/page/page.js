"use strict";
// Names, categories and answers are users' text. They only ever become text nodes and values.

const SHOWN_ROWS = 200, SHOWN_FIELDS = 200;
const byId = (id) => document.getElementById(id);
const inputs = new Map();  // by column
let route;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

async function ask(path, options = {}) {
  const token = byId("token").value.trim();
  const headers = {...options.headers, ...(token && {Authorization: `Bearer ${token}`})};
  const response = await fetch(path, {...options, headers});
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error), {status: response.status, column: body.column});
  return body;
}

function field(name, schema, number) {
  const holds = schema["x-holds"] ?? (name === "prompt" ? "text" : schema.type);
  const input = element(["text", "steps", "array"].includes(holds) ? "textarea" : "input");
  const label = element("label", name, " ", element("small", holds), input);
  input.name = name;
  input.title = schema.description ?? "";
  input.dataset.holds = holds;
  if (holds === "image" || holds === "sound") {
    input.type = "file";
    input.accept = holds === "image" ? "image/*" : "audio/*";
  } else if (holds === "category") {
    const list = element("datalist", ...(schema.examples ?? []).map((value) => new Option(value, value)));
    input.setAttribute("list", list.id = `values-${number}`);
    label.append(list);
  }
  const example = ["steps", "array"].includes(holds) ? "[0.5, 2, …]" : schema.examples?.[0];
  if (example !== undefined) input.placeholder = `such as ${example}`;
  inputs.set(name, input);
  return label;
}

async function cell(input) {
  const file = input.files?.[0];
  if (file) {
    const reader = new FileReader();
    await new Promise((done, failed) => {
      Object.assign(reader, {onload: done, onerror: failed}).readAsDataURL(file);
    });
    return {base64: reader.result.slice(reader.result.lastIndexOf(",") + 1), name: file.name};
  }
  if (!input.value) return null;
  if (["steps", "array"].includes(input.dataset.holds) && input.value.trim().startsWith("[")) {
    return JSON.parse(input.value);
  }
  const isNumber = input.dataset.holds === "number" && /^-?\d+(\.\d+)?$/.test(input.value);
  return isNumber ? Number(input.value) : input.value;
}

function table(rows) {
  const shown = (value) => typeof value === "number" ? String(Number(value.toPrecision(6))) : String(value);
  const line = (tag, cells) => element("tr", ...cells.map((each) => element(tag, shown(each))));
  const lines = rows.slice(0, SHOWN_ROWS).map((row) => line("td", Object.values(row)));
  const more = rows.length > SHOWN_ROWS ? [element("caption", `The first ${SHOWN_ROWS} of ${rows.length} rows`)] : [];
  return element("table", ...more, element("thead", line("th", Object.keys(rows[0]))), element("tbody", ...lines));
}

async function send(type, makeBody) {
  byId("error").textContent = "";
  byId("answer").replaceChildren();
  inputs.forEach((input) => input.removeAttribute("aria-invalid"));
  try {
    const answer = await ask(route, {method: "POST", headers: {"Content-Type": type}, body: await makeBody()});
    byId("answer").replaceChildren(answer.text ?? table(answer.predictions ?? answer.embeddings));
  } catch (error) {
    byId("error").textContent = error.message;
    if (type === "application/json") inputs.get(error.column)?.setAttribute("aria-invalid", "true");
  }
}

async function start() {
  let api;
  try {
    api = await ask("openapi.json");
  } catch (error) {
    byId("login").hidden = error.status !== 401;
    byId("error").textContent = error.status === 401 && !byId("token").value ? "" : error.message;
    return;
  }
  route = ["generate", "forecast", "predict", "embed"].find((name) => `/${name}` in api.paths);
  const bodies = api.paths[`/${route}`].post.requestBody.content;
  const schema = route === "generate" ? bodies["application/json"].schema : api.components.schemas.Row;
  const columns = Object.entries(schema.properties);
  byId("fields").replaceChildren(...columns.slice(0, SHOWN_FIELDS).map(([name, each], at) => field(name, each, at)));
  byId("send").textContent = route[0].toUpperCase() + route.slice(1);
  byId("error").textContent = "";
  byId("login").hidden = true;
  byId("hint").hidden = route === "generate";
  byId("table").hidden = !("text/csv" in bodies);
  byId("row").hidden = columns.length > SHOWN_FIELDS;  // Nobody types so many.
  inputs.forEach((input, name) => input.dataset.needed = schema.required?.includes(name) ? "yes" : "");
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  start();
};
byId("row").onsubmit = (event) => {
  event.preventDefault();
  send("application/json", async () => {
    const filled = [...inputs].filter(([, input]) => input.value || input.dataset.needed);
    const row = Object.fromEntries(await Promise.all(filled.map(async ([name, input]) => [name, await cell(input)])));
    return JSON.stringify(route === "generate" ? row : {rows: [row]});
  });
};
byId("upload").onchange = ({target}) => target.files.length && send("text/csv", () => target.files[0]);
start();
