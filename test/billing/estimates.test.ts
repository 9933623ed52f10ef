import { costSchema } from '../../src/contract/costs.js';
import { Pricing } from '../../src/metering/replay/pricing.js';
import { billed, data, requestWith, skillAnswering, text } from '../skills/harness.js';
import { CARDS, rpcResult, scriptedAgent, scriptedMcpServer } from '../skills/scripted-rpc.js';
import { answer } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';
import { eventText } from '../support/upstreams/model-replies.js';

const [IN, OUT, PAGES] = ['usage.input_tokens', 'usage.output_tokens', 'usage.pages'];
const TOKENS = { max: '0.25', per: { [IN]: '3/1000000', [OUT]: '15/1000000' } };
const PER_PAGE = { max: '0.25', base: '0.001', per: { [PAGES]: '0.01' } };

/** Text that is estimated at this many tokens. */
const words = (tokens) => 'the '.repeat(tokens);
const piece = (tokens, usage?) => [null, { parts: text(words(tokens)), usage }];
const report = (usage) => [null, { usage }];

function replayed(written, outcome, { billable = true, charge, quantities }, proposed = written) {
  const call = {
    at: 0,
    durationMs: 1,
    skill: 'model',
    outcome,
    billable,
    hold: costSchema.parse(written).max,
    cost: charge.cost,
    isEstimated: charge.estimated,
    quantities: JSON.stringify(quantities) ?? null,
  };
  return new Pricing(new Map([['model', costSchema.parse(proposed)]])).spendingNow(call).charge;
}

/** The bill for a cancel that comes when this much of a reply has arrived. */
async function canceledAfter(body, settings, type = 'text/event-stream') {
  const route = (_call, response) => response.writeHead(200, { 'content-type': type }).write(body);
  const { skill } = await skillAnswering(route, settings);
  let received = 0;
  const memory = { receive: (bytes) => void (received = bytes), read() {} };
  const run = skill.run(requestWith(text(words(100)), { memory }), () => {});
  await eventually(() => received === Buffer.byteLength(body));
  const bill = run.bill('canceled');
  expect(run.bill('canceled')).toEqual(bill);
  run.stop();
  expect(replayed(settings.cost, 'canceled', bill)).toBe(bill.charge.cost);
  return bill;
}

const OPENING = report({ input_tokens: 10, output_tokens: 1 });
const PROGRESS = ['progress', { message: 'Reading the sources' }];

test.each([
  ['39 pieces of 40', TOKENS, [OPENING, ...Array(39).fill(piece(375))], 219_420, true],
  ['more than max', TOKENS, [OPENING, piece(20_000)], 250_000, true],
  ['a report of all', TOKENS, [OPENING, piece(50, { output_tokens: 7 })], 135, false],
  ['a report and more', TOKENS, [piece(50, { output_tokens: 7 }), piece(3)], 450, true],
  ['only progress', TOKENS, [PROGRESS], 300, true],
  ['only progress, by the page', PER_PAGE, [PROGRESS], 1000, true],
  ['a report of its pages', PER_PAGE, [piece(5), report({ pages: 2 }), PROGRESS], 21_000, false],
  ['more than its pages', PER_PAGE, [report({ pages: 2 }), piece(5)], 250_000, true],
  ['pages and no report', PER_PAGE, [piece(5)], 250_000, true],
])('a cancel after %s', async (_what, cost, events, charged, estimated) => {
  const { charge } = await canceledAfter(events.map(eventText).join(''), { cost });
  expect(charge).toEqual({ cost: charged, estimated });
});

const gemini = JSON.stringify({ candidates: [{ content: { parts: [{ text: words(50) }] } }] });
const ollama = JSON.stringify({ model: 'llama', message: { content: words(50) }, done: false });
const toolCall = { choices: [{ delta: { tool_calls: [{ function: { arguments: words(50) } }] } }] };
const toolUse = { type: 'content_block_delta', delta: { partial_json: words(50) } };

test.each([
  ['a list', 'application/json', `[${gemini},\r\n${gemini},{"cand`],
  ['lines of JSON', 'application/x-ndjson', `${ollama}\n${ollama}\n`],
  ['plain text', 'text/plain', words(100)],
  ['tool calls', 'text/event-stream', eventText([null, toolCall]) + eventText([null, toolUse])],
])("a rest skill's cancel in the middle of %s pays for it", async (_what, type, body) => {
  const { quantities } = await canceledAfter(body, { protocol: 'rest', cost: TOKENS }, type);
  expect(quantities[OUT]).toBe(100);
});

async function completedWith(body, cost, parts = text(words(100))) {
  const { skill } = await skillAnswering((_call, response) => answer(response, body), { cost });
  const bill = await billed(skill.run(requestWith(parts)));
  expect(replayed(cost, 'completed', bill)).toBe(bill.charge.cost);
  return bill;
}

test('a side is estimated once, at its first key, and not beside a reported key', async () => {
  const cost = {
    max: '1',
    per: { PromptTokens: 0, cached_input_tokens: 0, a_tokens: 0, b_tokens: 0 },
  };
  const parts = text(words(20));
  expect(await completedWith({ parts, cached_input_tokens: 5 }, cost)).toMatchObject({
    charge: { estimated: true },
  });
  for (const [reported, estimates] of [
    [{}, { PromptTokens: 100, a_tokens: 20 }],
    [{ cached_input_tokens: 5 }, { a_tokens: 20 }],
    [{ b_tokens: 6 }, { PromptTokens: 100 }],
  ]) {
    const { quantities } = await completedWith({ parts, ...reported }, cost);
    expect(quantities).toEqual({ ...reported, ...estimates });
  }
});

test('an image in a prompt counts as an image, and text that looks like one as text', async () => {
  const base64 = 'QUJD'.repeat(100_000);
  const promptOf = async (parts) => (await completedWith({}, TOKENS, parts)).quantities[IN];
  const image = { url: `data:image/png;base64,${base64}` };
  expect(await promptOf(data(image))).toBe(1001);
  expect(await promptOf(text(JSON.stringify(image)))).toBe(1001);
  expect(await promptOf(data({ text: base64 }))).toBe(100_001);
});

test("an MCP tool's text is estimated, and its structured copy is not added", async () => {
  const result = {
    content: [{ type: 'text', text: words(40) }],
    structuredContent: { a: words(30) },
  };
  const { skill } = await scriptedMcpServer(
    (request, response) => answer(response, rpcResult(request, result)),
    { cost: TOKENS },
  );
  expect((await billed(skill.run(requestWith()))).quantities[OUT]).toBe(40);
});

test('a replay prices estimated tokens anew, even those that were charged max', async () => {
  const bill = await canceledAfter([OPENING, piece(19_999)].map(eventText).join(''), {
    cost: TOKENS,
  });
  const cheaper = { max: '0.25', per: { [OUT]: '1/1000000' } };
  expect(replayed(TOKENS, 'canceled', bill, cheaper)).toBe(20_000);
});

test.each([
  ['canceled', 250_000],
  ['completed', 0],
  ['rejected', 0],
])('a replay keeps the bill of a %s call that 0.2.0 had no figures for', (outcome, cost) => {
  const bill = { charge: { cost, estimated: true }, quantities: undefined };
  expect(replayed(TOKENS, outcome, bill)).toBe(cost);
});

describe("an agent's second turn", () => {
  const [A, B] = ['metadata.usage.a', 'metadata.usage.b'];
  const task = (state, usage?, fields?) => ({
    kind: 'task',
    id: 't',
    status: { state },
    metadata: { usage },
    ...fields,
  });
  const update = (state, usage?) => ({ ...task(state, usage), kind: 'status-update', taskId: 't' });
  const FIRST = { a: 100, b: 5 };
  const stored = task('input-required', FIRST);

  /** The bills of the turns. Each is answered with its own list of results. */
  async function billsOf(turns, per = { [A]: 0, [B]: 0 }) {
    const waiting = [...turns];
    const script = (request, response) => {
      const results = waiting.shift().map((result) => rpcResult(request, result));
      if (request.method === 'message/send') return answer(response, results[0]);
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      response.end(results.map((result) => eventText([null, result])).join(''));
    };
    const { skill } = await scriptedAgent(CARDS['0.3'], script, { cost: { max: '1', per } });
    const bills = [];
    for (const results of turns) {
      // Another replica has only what was stored with the question.
      const question = bills.length ? JSON.parse(JSON.stringify(bills.at(-1).question)) : undefined;
      const onPiece = results.length > 1 ? () => {} : undefined;
      bills.push(await billed(skill.run(requestWith(text('go'), { question }), onPiece)));
    }
    return bills;
  }

  test.each([
    ['opens with the stored task', [stored, update('completed')], undefined],
    ['then reports a part', [stored, update('completed', { b: 2 })], { [B]: 2 }],
    ['reports the same anew', [stored, update('completed', FIRST)], { [A]: 100, [B]: 5 }],
    ['ends with the stored figures', [task('completed', FIRST)], undefined],
    ['ends with others', [task('completed', { a: 100, b: 6 })], { [A]: 100, [B]: 6 }],
  ])('that %s pays only for its own', async (_what, results, own) => {
    const bills = await billsOf([[stored], results]);
    expect(bills.map(({ quantities }) => quantities)).toEqual([{ [A]: 100, [B]: 5 }, own]);
  });

  test("and its third do not pay for figures that came in the first one's updates", async () => {
    const bills = await billsOf([
      [task('working'), update('input-required', FIRST)],
      [stored, update('input-required', { a: 7 })],
      [task('completed', FIRST)],
    ]);
    expect(bills.slice(1).map(({ quantities }) => quantities)).toEqual([{ [A]: 7 }, undefined]);
  });

  test('is estimated from its new artifacts alone', async () => {
    const artifact = (artifactId, tokens) => ({ artifactId, parts: text(words(tokens)) });
    const artifacts = [artifact('draft', 500), artifact('final', 30)];
    const turns = [
      [task('input-required', undefined, { artifacts: artifacts.slice(0, 1) })],
      [task('working', undefined, { artifacts }), task('completed', undefined, { artifacts })],
    ];
    const bills = await billsOf(turns, { tokens: 0 });
    expect(bills.map(({ quantities }) => quantities.tokens)).toEqual([500, 30]);
  });
});

test("replay prices an elicitation's later round by its quantities, and a free call at nothing", () => {
  const cost = { base: 1, per: { pages: 0.25 }, max: 5 };
  const round = (charged) => ({
    billable: false,
    charge: { cost: charged },
    quantities: { pages: 2 },
  });
  expect(replayed(cost, 'completed', round(500_000))).toBe(500_000);
  expect(replayed(cost, 'completed', round(500_000), { ...cost, per: { pages: 1 } })).toBe(
    2_000_000,
  );
  expect(replayed(cost, 'failed', round(0))).toBe(0);
});
