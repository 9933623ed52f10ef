import { answer, startSkill } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';
import { refusal, startService } from './example-service.js';

describe('catholic_qa with no model', () => {
  let service;
  beforeAll(async () => (service = await startService()));
  afterAll(() => service.stop());

  test.each([
    ['How is the date of Easter calculated?', 'first Sunday after the paschal full moon'],
    [{ question: 'When does Lent begin?' }, 'Lent begins on Ash Wednesday'],
    ['How long is Lent?', 'forty days'],
    ['What color is worn at Pentecost?', 'Pentecost is red'],
    ['Could you tell me about Advent, briefly?', 'preparation for Christmas'],
  ])('answers %j with quotations that are in the documents', async (question, fact) => {
    const { text, data } = await service.ask('/qa', question);
    expect(text).toContain(fact);
    expect(data.citations).not.toHaveLength(0);
    for (const { id, quote } of data.citations) {
      expect((await service.ask('/fetch', id)).text).toContain(quote);
    }
  });

  test.each(['What is the capital of France?', 'What time is it in Paris?', 'What is it?'])(
    'says that nothing is relevant to %j',
    async (question) => {
      const { text, data } = await service.ask('/qa', question);
      expect(text).toMatch(/^No passage/);
      expect(data.citations).toEqual([]);
    },
  );
});

describe('catholic_qa with a model', () => {
  const QUESTION = 'When does Lent begin?';
  let service, model, respond;
  beforeAll(async () => {
    model = await startSkill({ v1: (_call, response) => respond(response) });
    service = await startService({
      EXAMPLES_LLM_URL: `${model.url}/v1/`,
      EXAMPLES_LLM_MODEL: 'small',
      EXAMPLES_LLM_KEY: 'the-key',
    });
  });
  beforeEach(() => (model.calls.length = 0));
  afterAll(() => Promise.all([service.stop(), model.close()]));

  test('has the model answer from the passages', async () => {
    const content = 'On Ash Wednesday [1].';
    respond = (response) => answer(response, { choices: [{ message: { content } }] });
    const { text, data } = await service.ask('/qa', QUESTION);
    expect(text).toBe(content);
    expect(data.citations[0]).toMatchObject({ number: 1, id: 'lent.md' });
    expect(model.calls).toMatchObject([
      {
        url: '/v1/chat/completions',
        headers: { authorization: 'Bearer the-key' },
        body: {
          model: 'small',
          messages: [
            { content: expect.stringContaining('[1] Lent: Lent begins on Ash Wednesday') },
            { role: 'user', content: QUESTION },
          ],
        },
      },
    ]);
  });

  test('does not ask the model when no passage is relevant', async () => {
    expect((await service.ask('/qa', 'Who won the cup?')).text).toMatch(/^No passage/);
    expect(model.calls).toEqual([]);
  });

  test.each([
    [400, { error: { message: `Bad: the-key, ${QUESTION}` } }, /HTTP 400/],
    [200, { choices: [] }, /did not answer with a chat completion/],
  ])("fails, rather than rejects, on the model's bad %i", async (status, body, logged) => {
    respond = (response) => answer(response, body, status);
    expect((await service.ask('/qa', QUESTION)).status).toBe(500);
    await service.printed(logged);
    expect(service.output).not.toMatch(/the-key|Lent/);
  });

  test('hangs up on the model when its caller does', async () => {
    respond = () => {};
    const hangUp = new AbortController();
    const asked = service.post('/qa', QUESTION, hangUp.signal);
    await eventually(() => model.calls.length === 1);
    hangUp.abort();
    await expect(asked).rejects.toMatchObject({ name: 'AbortError' });
    await eventually(() => model.calls[0].closed);
  });

  test("does not start without the model's name", async () => {
    expect(await refusal({ EXAMPLES_LLM_URL: model.url })).toContain('EXAMPLES_LLM_MODEL');
  });
});
