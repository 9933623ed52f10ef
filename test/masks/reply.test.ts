import { masksOf } from '../../src/rules/masks/masks.js';
import { ReplyMask } from '../../src/rules/masks/reply.js';
import { partsOfResult, resultAsWritten } from '../../src/wire/mcp/tools.js';
import { EMAIL } from './samples.js';

const text = (content) => ({ kind: 'text', text: content });
const speaking = (protocol) => ({ service: { protocol } });
const DONE = { outcome: 'completed', artifacts: [] };

function replyMask(entries) {
  const [pieces, reports] = [[], []];
  const mask = new ReplyMask(masksOf(entries), 'account', {
    onPiece: (parts) => pieces.push(...parts.map((part) => part.text)),
    onProgress: ({ message }) => reports.push(message),
    onFailure() {},
  });
  return { mask, pieces, reports };
}

test('pieces keep their order when a large one has to pause', async () => {
  const { mask, pieces } = replyMask(['email', 'z\\d']);
  const large = `z1 ${EMAIL} `.repeat(20_000);
  for (const piece of ['first ', large, 'last']) mask.onPiece([text(piece)]);
  await mask.finish(DONE, speaking('http'));
  expect(pieces.join('')).toBe(`first ${'[masked] [masked] '.repeat(20_000)}last`);
});

test('an answer that is kept whole is masked across its pieces, as progress and as parts', async () => {
  const { mask, reports } = replyMask(['email']);
  const pieces = ['To ada@exam', 'ple.com now'];
  for (const message of pieces) mask.onProgress({ message, isPiece: true });
  const answer = { ...DONE, artifacts: [{ parts: pieces.map(text) }] };
  const { artifacts } = await mask.finish(answer, speaking('a2a'));
  expect(reports.join('')).toBe('To [masked] now');
  expect(artifacts[0].parts).toEqual([text('To [masked]'), text(' now')]);
});

test("a pattern that matches any word leaves MCP's own words, and a question's state", async () => {
  const annotations = { audience: ['user'], priority: 0.5 };
  const resource = { uri: 'notes://one', mimeType: 'text/plain' };
  const block = (content) => ({
    type: 'resource',
    annotations,
    resource: { ...resource, text: content },
  });
  const question = { parts: [text('which')], state: { taskId: 'theirs' } };
  const answer = { ...DONE, artifacts: [{ parts: partsOfResult([block('word')]) }], question };
  const masked = await replyMask(['\\w+']).mask.finish(answer, speaking('mcp'));
  expect(resultAsWritten(masked.artifacts[0].parts)).toEqual({ content: [block('[masked]')] });
  expect(masked.question).toEqual({ ...question, parts: [text('[masked]')] });
});
