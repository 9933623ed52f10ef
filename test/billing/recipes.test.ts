import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { parse } from 'yaml';
import { billed, data, requestWith, skillAnswering, skillAt, text } from '../skills/harness.js';
import { answer } from '../support/mock-skill.js';
import {
  eventText,
  MODEL_REPLIES,
  UNMEASURED_REPLIES,
} from '../support/upstreams/model-replies.js';

const EVENTS = { 'content-type': 'text/event-stream' };

/** The blocks of YAML under the vendor's heading in the manual. The first is the recipe. */
function blocksFor(vendor) {
  const [, section] = readFileSync('docs/reference/billing.md', 'utf8').split(`### ${vendor}\n`);
  return [...section.matchAll(/```yaml\n([^`]*)/g)].slice(0, 2).map(([, block]) => parse(block));
}
const recipeFor = (vendor) => blocksFor(vendor)[0];

async function charged(cost, route, request = {}) {
  const { skill } = await skillAnswering(route, { protocol: 'rest', cost });
  return billed(skill.run(requestWith(data(request))));
}
const whole = (body) => (_call, response) => answer(response, body);
const streamed = (events) => (_call, response) =>
  response.writeHead(200, EVENTS).end(events.map(eventText).join(''));

describe.each(Object.entries(MODEL_REPLIES))("the manual's recipe for %s", (vendor, replies) => {
  const { cost } = recipeFor(vendor);
  const events = replies.stream.map(eventText).join('');

  async function expectExact(route) {
    const result = await charged(cost, route);
    // 1,200 tokens at 3 a million, and 345 at 15.
    expect(result.charge).toEqual({ cost: 8775, estimated: false });
    return result;
  }

  test('prices a whole reply', () => expectExact(whole(replies.whole)));

  test('prices a stream that comes in fragments, and the caller gets all of it', async () => {
    const { artifacts } = await expectExact((_call, response) => {
      response.writeHead(200, EVENTS);
      for (const fragment of events.match(/[^]{1,37}/g)) response.write(fragment);
      response.end();
    });
    expect(artifacts[0].parts).toEqual(text(events));
  });

  test('prices a compressed stream', () =>
    expectExact((_call, response) => {
      response.writeHead(200, { ...EVENTS, 'content-encoding': 'gzip' }).end(gzipSync(events));
    }));

  // Each of these words is one token for these vendors, or close to it.
  describe.each([
    ['English', [' the', ' bells', ' rang', ' before', ' morning', '.']],
    ['Chinese', ['今天', '的', '天气', '很', '好', '。']],
    ['Russian', [' это', ' очень', ' важно', ' для', ' нас', '.']],
    ['digits', ['4', ' ', '7', ' ', '1', ',']],
  ])('with no usage, in %s', (_language, words) => {
    const tokens = (count) => Array.from({ length: count }, (_, at) => words[at % words.length]);
    const request = { messages: [{ role: 'user', content: tokens(600).join('') }] };
    const unmeasured = UNMEASURED_REPLIES[vendor];

    test.each([
      ['whole reply', whole(unmeasured.whole(tokens(300).join('')))],
      ['stream', streamed(unmeasured.stream(tokens(300)))],
    ])('estimates each side of a %s within a factor of three', async (_form, route) => {
      const { charge, quantities } = await charged(cost, route, request);
      const [input, output, ...others] = Object.values<number>(quantities);
      expect([charge, others]).toEqual([{ cost: input * 3 + output * 15, estimated: true }, []]);
      for (const ratio of [input / 600, output / 300]) {
        expect(Math.max(ratio, 1 / ratio)).toBeLessThan(3);
      }
    });
  });
});

const COMPACTED = {
  input_tokens: 1000,
  output_tokens: 100,
  iterations: [
    { type: 'compaction', input_tokens: 50_000, output_tokens: 2000 },
    { type: 'message', input_tokens: 1000, output_tokens: 100 },
  ],
};

test.each([
  [
    'Gemini',
    'what tools gave the model',
    whole({ usageMetadata: { promptTokenCount: 10, toolUsePromptTokenCount: 9000 } }),
    9010 * 3,
  ],
  ['Anthropic Messages', 'a compaction', whole({ usage: COMPACTED }), 51_000 * 3 + 2100 * 15],
  [
    'Anthropic Messages',
    'a compaction in a stream',
    streamed([
      ['message_start', { type: 'message_start', message: { usage: { input_tokens: 1000 } } }],
      ['message_delta', { type: 'message_delta', usage: COMPACTED }],
    ]),
    51_000 * 3 + 2100 * 15,
  ],
  [
    'Anthropic Messages',
    'the one-hour cache',
    whole({
      usage: {
        cache_creation_input_tokens: 1000,
        cache_creation: { ephemeral_1h_input_tokens: 1000 },
      },
    }),
    1000 * 6,
  ],
  [
    'OpenAI Chat Completions',
    'a write to the cache',
    whole({ usage: { prompt_tokens: 1000, prompt_tokens_details: { cache_write_tokens: 1000 } } }),
    3750,
  ],
  [
    'OpenAI Responses',
    'a write to the cache',
    whole({ usage: { input_tokens: 1000, input_tokens_details: { cache_write_tokens: 1000 } } }),
    3750,
  ],
])('the recipe for %s charges for %s', async (vendor, _what, route, cost) => {
  expect((await charged(recipeFor(vendor).cost, route)).charge).toEqual({ cost, estimated: false });
});

test("the addition for Anthropic's web search charges for each one", async () => {
  const [{ cost }, addition] = blocksFor('Anthropic Messages');
  const usage = { input_tokens: 10, output_tokens: 0, server_tool_use: { web_search_requests: 3 } };
  const { charge } = await charged(
    { ...cost, per: { ...cost.per, ...addition } },
    whole({ usage }),
  );
  expect(charge).toEqual({ cost: 30_030, estimated: false });
});

const model = 'the-model-that-you-priced';

test.each([
  [
    'OpenAI Chat Completions',
    { model, messages: [], max_completion_tokens: 10 },
    { stream: true, stream_options: { include_usage: true } },
    [{ stream: true }, { service_tier: 'priority' }, { web_search_options: {} }],
  ],
  [
    'OpenAI Responses',
    { model, input: 'Hello', max_output_tokens: 10 },
    { tools: [{ type: 'function', name: 'add' }] },
    [{ background: true }, { tools: [{ type: 'web_search' }] }, { model: 'dearer' }],
  ],
  [
    'Anthropic Messages',
    { model, messages: [], max_tokens: 10 },
    { tools: [{ name: 'add', input_schema: {} }] },
    [{ tools: [{ type: 'web_search_20250305', name: 'web_search' }] }, { speed: 'fast' }],
  ],
  [
    'Gemini',
    { contents: [], generationConfig: { maxOutputTokens: 10 } },
    { tools: [{ urlContext: {} }] },
    [{ tools: [{ googleSearch: {} }] }, { generationConfig: {} }],
  ],
])('the recipe for %s refuses what it cannot price', (vendor, request, priced, unpriced) => {
  const skill = skillAt('http://127.0.0.1/never-called', {
    protocol: 'rest',
    ...recipeFor(vendor),
  });
  const check = (fields) => () => skill.checkInput(data({ ...request, ...fields }), 'acme');
  expect(check({})).not.toThrow();
  expect(check(priced)).not.toThrow();
  for (const fields of unpriced) expect(check(fields)).toThrow(/data/);
});
