// A stdio MCP server that misbehaves on request. The argument `do` names what its one tool does.
import { spawn } from 'node:child_process';
import { appendFileSync, readFileSync, writeFileSync, writeSync } from 'node:fs';
import { createInterface } from 'node:readline';

const write = (text) => process.stdout.write(text);
const reply = (id, json) => write(`{"result":${json},"jsonrpc":"2.0","id":"${id}"}\n`);
const say = (id, value) => reply(id, JSON.stringify({ structuredContent: value }));
const canceled = [];
let onPong;
let notes;

const ACTIONS = {
  tell: (id) => say(id, { pid: process.pid, env: process.env, canceled }),
  wait: (id, { ms }) => setTimeout(() => ACTIONS.tell(id), ms),
  // Makes the file, and answers once something is written in it.
  hold(id, { file }) {
    appendFileSync(file, '');
    if (readFileSync(file, 'utf8')) ACTIONS.tell(id);
    else setTimeout(ACTIONS.hold, 20, id, { file });
  },
  mirror: (id, _input, line) =>
    reply(id, `{"structuredContent":${/"value":(.*)}}}$/.exec(line)[1]}}`),
  large: (id, { bytes }) => say(id, { text: 'é'.repeat(bytes / 2) }),
  ignore() {},
  freeze: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
  crash() {
    writeSync(2, `out of ink ${process.env.API_KEY ?? ''}\n`);
    process.exit(3);
  },
  babble(id, _input, line) {
    write(`starting\n\n{}\n42\n{"broken\ngot ${line}\n${'x'.repeat(3_000_000)}\nno line end`);
    process.stderr.write('e'.repeat(3_000_000), () => ACTIONS.tell(id));
  },
  // The reply has its id first, and is too long for the end of its line to show that.
  decorate(id, { before, times = 1, after = '' }) {
    const result = { structuredContent: { text: '"}{\\'.repeat(200) } };
    write(`${before.repeat(times)}${JSON.stringify({ jsonrpc: '2.0', id, result })}${after}\n`);
  },
  flood(id, { junk }) {
    ACTIONS.tell(id);
    const block = junk.repeat(2 ** 20 / junk.length);
    const again = (error) => error || process.stdout.write(block, again);
    again();
  },
  // Keeps its notes in memory, and saves them once more as it exits.
  note(id, { text = '' }) {
    const file = process.env.NOTES;
    if (notes === undefined) {
      appendFileSync(file, '');
      notes = readFileSync(file, 'utf8');
      process.on('exit', () => writeFileSync(file, notes));
    }
    writeFileSync(file, (notes += text));
    say(id, { notes, file, pid: process.pid });
  },
  ping(id) {
    onPong = (pong) => say(id, pong);
    write('{"jsonrpc":"2.0","id":7,"method":"ping"}\r\n');
  },
  elicit(id) {
    onPong = (response) => say(id, response);
    const params = { message: 'Really?', requestedSchema: { type: 'object', properties: {} } };
    write(`${JSON.stringify({ jsonrpc: '2.0', id: 7, method: 'elicitation/create', params })}\n`);
  },
  // Neither it nor its child leaves when asked.
  entrench(id) {
    const stay = "process.on('SIGTERM', () => {}); setTimeout(() => {}, 60_000); console.log()";
    process.on('SIGTERM', () => {});
    const child = spawn(process.execPath, ['-e', stay]);
    child.stdout.once('data', () => say(id, { pids: [process.pid, child.pid] }));
  },
};

const AT_PROBE = {
  refuse: (id) => write(`{"jsonrpc":"2.0","id":"${id}","error":{"code":-32601,"message":"No"}}\n`),
  exit: () => process.exit(1),
  ignore() {},
  freeze: ACTIONS.freeze,
};

const METHODS = {
  'server/discover': AT_PROBE[process.env.AT_PROBE ?? 'refuse'],
  initialize: (id) => reply(id, '{"protocolVersion":"2025-11-25"}'),
  ping: (id) => reply(id, '{}'),
  'tools/list': (id) => reply(id, '{"tools":[{"name":"act"}]}'),
  'tools/call': (id, { arguments: input }, line) => ACTIONS[input.do](id, input, line),
  'notifications/cancelled': (_id, { requestId }) => canceled.push(requestId),
};

for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  if (message.id === 7) onPong(message);
  METHODS[message.method]?.(message.id, message.params, line);
}
