import { randomUUID } from 'node:crypto';
import { caller, timeCalls } from '../support/caller.mjs';
import { configured, runCommand } from '../support/gateway.mjs';
import { askAdmin } from '../support/operator.mjs';
import { chosen, precisely, progress, whole } from '../support/report.mjs';
import { peakMegabytes } from '../support/usage.mjs';
import { REQUESTS, TEXT } from '../support/wrk.mjs';

const SIZES = [1000, 100_000, 1_000_000];
// Ten times the content, with an allowance for noise.
const MOST_GROWTH = 15;
const LINE = `${TEXT} Ask ann@example.com, who paid with 4111 1111 1111 1111 on 3 May.\n`;

function configOf(stage, { url }) {
  const echo = { url: `${url}/http` };
  const oauth = { tokenUrl: `${url}/token`, clientId: 'bench', clientSecret: 'bench-secret' };
  return {
    ...stage.config,
    publicUrl: 'https://bench.example',
    limits: { requestBytes: 2 ** 27, replyBytes: 2 ** 27, unmeteredPerSecond: 10_000 },
    skills: {
      plain: echo,
      unkept: { ...echo, retention: 'none' },
      signed: { ...echo, headers: { Authorization: 'Bearer {caller.jwt}' } },
      exchanged: { ...echo, oauth: { ...oauth, exchange: true } },
      screened: echo,
      masked: echo,
      patterned: echo,
      held: echo,
    },
    services: {
      library: { mcp: `${url}/library`, include: ['*'], prompts: ['*'], resources: ['*'] },
    },
    rules: [
      { name: 'sql', skills: ['screened'], when: 'text.matches("drop +table")', then: 'deny' },
      { name: 'named', skills: ['masked'], mask: ['card', 'email', 'secret'] },
      { name: 'dates', skills: ['patterned'], mask: ['\\d+ May'] },
      { name: 'everything', skills: ['held'], then: 'approve' },
    ],
  };
}

/** Each case makes, from a text, a function that does its job once. */
function casesFor(gateway) {
  const send = (skill, text, marker) =>
    caller(gateway, { ...REQUESTS.base(skill, [{ kind: 'text', text }]), marker });
  const overMcp = (method, params, marker) =>
    caller(gateway, { ...REQUESTS.mcp2026(params, method, { elicitation: { form: {} } }), marker });

  const elicit = (text) => async () => {
    const call = { name: 'library_confirm', arguments: { text: randomUUID() + text } };
    const { result } = JSON.parse(await overMcp('tools/call', call, 'input_required')());
    const [question] = Object.keys(result.inputRequests);
    const inputResponses = { [question]: { action: 'accept', content: { isSure: true } } };
    const answered = { ...call, requestState: result.requestState, inputResponses };
    await overMcp('tools/call', answered, TEXT)();
  };
  const approve = (text) => async () => {
    const request = randomUUID() + text;
    const { error } = JSON.parse(await send('held', request, 'approvalId')());
    await askAdmin(gateway, 'POST', `/approvals/${error.data.approvalId}/approve`);
    await send('held', request, TEXT)();
  };
  const quote = (text) => ({ name: 'library_quote', arguments: { text: `@ID@${text}` } });

  return Object.entries({
    'A plain call': (text) => send('plain', text, TEXT),
    'Retention none': (text) => send('unkept', text, TEXT),
    'With {caller.jwt}': (text) => send('signed', text, TEXT),
    'With token exchange': (text) => send('exchanged', text, TEXT),
    'A rule with a pattern': (text) => send('screened', text, TEXT),
    'Named masks, two matches a line': (text) => send('masked', text, 'with [masked]'),
    'A pattern mask, a match a line': (text) => send('patterned', text, 'on [masked]'),
    'Refused, approved and called': approve,
    'resources/read': ({ length }) =>
      overMcp('resources/read', { uri: `pages://length/${length}` }, 'The page.'),
    'prompts/get': (text) => overMcp('prompts/get', quote(text), TEXT),
    'A tool that asks once': elicit,
  }).map(([name, jobFor]) => ({ name, jobFor }));
}

/** One caller's calls with each feature that acts on a call, with content of three sizes. */
export async function features(stage, options) {
  const folder = configured(configOf(stage, await stage.startRival('echo-services')));
  runCommand(folder, ['sync'], { OSTIARY_SECRET: 'a secret for the sync alone'.repeat(2) });
  const token = await stage.issuer.token('caller', 'roomy');
  const gateway = { ...(await stage.serve('features', folder)), token };
  const sizes = SIZES.map((size) => Math.max(LINE.length, size * options.scale));
  const cases = casesFor(gateway);
  await timeCalls(gateway, { through: cases[0].jobFor(LINE) }, options.seconds * 2);

  const rows = [];
  for (const { name, jobFor } of chosen(cases, options)) {
    progress(name);
    const timings = [];
    for (const size of sizes) {
      const through = jobFor(''.padEnd(size, LINE));
      await timeCalls(gateway, { through }, options.seconds / 6);
      timings.push(await timeCalls(gateway, { through }, options.seconds / 3));
    }
    const listed = (figure) => timings.map((timing) => precisely(timing[figure])).join(', ');
    rows.push({
      name,
      measured: `${listed('ms')} ms`,
      compared: `${listed('cpuMs')} ms of the gateway's CPU`,
      target: 'linear',
      isMet: timings[2].ms <= timings[1].ms * MOST_GROWTH,
    });
  }
  const peak = `${whole(peakMegabytes(gateway.pid))} MB at most`;
  await gateway.stop();
  const name = 'Bytes of text';
  return [{ name, measured: sizes.map(whole).join(', '), compared: peak }, ...rows];
}
