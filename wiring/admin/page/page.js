const stageNames = ["queue", "compress", "write", "fsync", "ack"];
const tierNames = ["durable", "buffered"];
const byId = (id) => document.getElementById(id);
const say = (id, text) => { if (byId(id).textContent !== text) byId(id).textContent = text; };

const chosen = { stream: location.hash.slice(1), tier: "" };
// readings are this stream's totals over the last half minute, to make rates of.
let readings = [];

async function get(route) {
  const reply = await fetch(route, { signal: AbortSignal.timeout(10000) });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

// fill leaves unchanged content alone, so that focus and selected text survive.
function fill(parent, children) {
  children.forEach((child, i) => {
    const old = parent.children[i];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.className === "sink") fill(old, [...child.children]);
    else old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastChild.remove();
}

function showChoice(id, names, current, choose) {
  fill(byId(id), names.length < 2 ? [] : names.map((name) => {
    const button = element("button", "", name);
    button.setAttribute("aria-pressed", name === current);
    button.onclick = () => { choose(name); refresh(); };
    return button;
  }));
}

function showState(good, word, alarm) {
  say("state", word);
  byId("state").className = `badge ${good ? "good" : "bad"}`;
  say("alarm", alarm);
  byId("alarm").hidden = !alarm;
}

const facts = (pairs) => element("dl", "", ...pairs.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));

// ageOf counts whole seconds back from the one that is still filling.
const ageOf = (second, traces) => Math.floor((Date.parse(traces.to) - Date.parse(second.time)) / 1000);

const backlogOf = (stream) => Math.max(...stream.sinks.map((sink) => sink.backlog_records));

const spanOf = (traces) => Math.max(0.001, (Date.parse(traces.to) - Date.parse(traces.from)) / 1000);

function showFigures(status, stream, traces, tier) {
  const span = Math.max(1, Math.min(3, Math.floor(spanOf(traces))));
  const rate = sum(traces.timeline.filter((second) => Math.ceil(ageOf(second, traces) / span) === 1), (second) => second.records) / span;
  say("rate", short(rate));
  say("rate-note", `${count(stream.records)} since the start; ${count(stream.connections)}\u00a0connected`);
  say("latency", tier ? duration(tier.total.p50_seconds) : "–");
  say("latency-note", !tier ? "No acks in the last minute" : `${tier.tier}; p99 ${duration(tier.total.p99_seconds)}` +
    (tier.syncs ? `; ${short(tier.records / tier.syncs)}\u00a0per\u00a0fsync` : ""));
  say("ratio", stream.stored_bytes ? `${(stream.logical_bytes / stream.stored_bytes).toFixed(1)}×` : "–");
  say("ratio-note", `${size(stream.logical_bytes)} stored as ${size(stream.stored_bytes)}; ` +
    (status.compression === "auto" ? `auto, now ${stream.codec}` : status.compression));
  say("disk", size(stream.disk_bytes));
  byId("disk-meter").value = stream.disk_bytes / (stream.disk_bytes + stream.room_bytes || 1);
  say("disk-note", `of ${size(stream.max_disk_bytes)}; ${forecast(stream)}`);
}

// forecast goes by records and not by the folder's size, which moves a whole
// segment at a time.
function forecast(stream) {
  const now = { at: performance.now() / 1000, records: stream.records, stored: stream.stored_bytes, backlog: backlogOf(stream) };
  readings = [...readings.filter((r) => now.at - r.at < 30 && r.records <= now.records), now];
  const [first] = readings, records = now.records - first.records;
  if (stream.room_bytes === 0) return "no room left";
  if (records === 0) return `room for ${size(stream.room_bytes)}`;
  const lasts = stream.room_bytes / ((now.stored - first.stored) / (now.at - first.at));
  const behind = stream.sinks.some((sink) => sink.holding || sink.oldest_record_age_seconds > 60);
  const keptShare = Math.min(1, (now.backlog - first.backlog) / records);
  return behind && keptShare > 0 ? `full in ${duration(lasts / keptShare)} at this rate` : `room for an outage of ${duration(lasts)} at this rate`;
}

function showPipeline(stream, traces, tier) {
  const shown = (value, format) => Number.isFinite(value) ? format(value) : "–";
  const box = (name, wait, work, depth) => element("li", name, element("h3", "", name), facts([
    ["wait", shown(wait, duration)],
    ["work", shown(work, duration)],
    ["depth", shown(depth, (records) => short(Math.round(records * 100) / 100))],
  ]));
  const boxes = stageNames.map((name) => {
    const stage = tier?.stages.find((s) => s.stage === name);
    if (!stage) return box(name);
    // By Little's law, depth is the records a second times the time that each stays.
    const wait = stage.wait.mean_seconds, work = stage.work.mean_seconds;
    return box(name, wait, work, tier.records / spanOf(traces) * (wait + work));
  });
  const batches = sum(traces.sinks, (sink) => sink.batches);
  const mean = (phase) => sum(traces.sinks, (sink) => sink.batches * sink[phase].mean_seconds) / batches;
  fill(byId("pipeline"), [...boxes, box("bridge", mean("wait"), mean("work"), backlogOf(stream))]);
  say("bottleneck", traces.bottleneck);
}

function showCharts(traces, tier) {
  drawStacks(byId("latency-chart"), traces.timeline.filter((second) => second.tier === tier?.tier).map((second) => ({
    age: ageOf(second, traces),
    layers: second.stages.flatMap(({ stage, wait_seconds, work_seconds }) => [
      { value: wait_seconds, className: `${stage} wait`, name: `${stage} wait` },
      { value: work_seconds, className: stage, name: `${stage} work` },
    ]),
  })), duration);
  const byAge = Map.groupBy(traces.timeline, (second) => ageOf(second, traces));
  drawStacks(byId("rate-chart"), [...byAge].map(([age, seconds]) => ({
    age, layers: seconds.map((second) => ({ value: second.records, className: second.tier, name: second.tier })),
  })), short);
}

function showSinks(stream, traces) {
  fill(byId("sinks"), stream.sinks.map((sink) => {
    const lag = traces.sinks.find((s) => s.sink === sink.name);
    const trouble = sink.holding ? "holding" : sink.rejects_all ? "rejecting all" : "";
    const row = element("div", "sink",
      element("div", "", element("h3", "", sink.name), element("span", `badge ${trouble ? "bad" : "good"}`, trouble || "draining")),
      facts([
        ["backlog", count(sink.backlog_records)],
        ["oldest record", sink.oldest_record_age_seconds ? duration(sink.oldest_record_age_seconds) : "–"],
        ["median lag", lag ? duration(lag.total.p50_seconds) : "–"],
        ["delivered", count(sink.delivered_records)],
        ["dead letters", count(sink.dead_letters)],
      ]));
    if (sink.last_error) {
      const when = sink.holding ? "" : `Last error, ${new Date(sink.last_error_at).toLocaleString()}: `;
      row.append(element("p", sink.holding ? "error bad" : "error", when, sink.last_error));
    }
    if (sink.remedy) row.append(element("p", "error", sink.remedy));
    return row;
  }));
}

function alarmOf(status, stream) {
  return [
    !status.ready && `Pushes are refused: ${status.reason}.`,
    stream?.damaged_records > 0 && `Records lost to damage: ${count(stream.damaged_records)}. The log names them.`,
    stream?.sync_failures > 0 && `Failed syncs: ${count(stream.sync_failures)}. Check the disk.`,
  ].filter(Boolean).join(" ");
}

async function show() {
  const status = await get("status");
  const stream = status.streams.find((s) => s.name === chosen.stream) ?? status.streams[0];
  const traces = stream && { timeline: [], ...await get(`traces?with=timeline&stream=${encodeURIComponent(stream.name)}`) };
  showState(status.ready, status.ready ? "Ready" : "Not ready", alarmOf(status, stream));
  byId("main").hidden = !stream;
  byId("main").className = "";
  if (!stream) return;
  const tier = traces.tiers.find((t) => t.tier === chosen.tier) ?? traces.tiers.toSorted((a, b) => b.records - a.records)[0];
  showChoice("streams", status.streams.map((s) => s.name), stream.name, (name) => { chosen.stream = location.hash = name; readings = []; });
  showChoice("tiers", traces.tiers.map((t) => t.tier), tier?.tier, (name) => { chosen.tier = name; });
  showFigures(status, stream, traces, tier);
  showPipeline(stream, traces, tier);
  showCharts(traces, tier);
  showSinks(stream, traces);
}

// Each refresh follows the last, so an old answer never overwrites a newer one.
let refreshing = Promise.resolve();
function refresh() {
  refreshing = refreshing.then(show).catch((cause) => {
    showState(false, "Unreachable", `The server does not answer (${cause.message}). Any figures below are its last.`);
    byId("main").className = "stale";
  });
  return refreshing;
}

async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, 1000);
}

const key = (name) => element("span", `key ${name}`, name);
byId("legend").append(...stageNames.map(key), element("span", "", "Faint shades are waits."));
byId("rate-legend").append(...tierNames.map(key));
poll();
