// Model-written replies in the shapes of the model vendors' APIs. Each reports 1,200 tokens in
// and 345 out. A stream is a list of [event name, data].

const chatUsage = {
  prompt_tokens: 1200,
  completion_tokens: 345,
  total_tokens: 1545,
  prompt_tokens_details: { cached_tokens: 0 },
  completion_tokens_details: { reasoning_tokens: 0 },
};
const chunk = (choices, usage = null) => [
  null,
  { object: 'chat.completion.chunk', choices, usage },
];

const responseUsage = { input_tokens: 1200, output_tokens: 345, total_tokens: 1545 };
const typed = (type, fields) => [type, { type, ...fields }];

const candidates = (text) => [{ content: { role: 'model', parts: [{ text }] } }];
const geminiUsage = {
  promptTokenCount: 1200,
  candidatesTokenCount: 300,
  thoughtsTokenCount: 45,
  totalTokenCount: 1545,
};

export const MODEL_REPLIES = {
  'OpenAI Chat Completions': {
    whole: { choices: [{ message: { role: 'assistant', content: 'Amen' } }], usage: chatUsage },
    stream: [
      chunk([{ index: 0, delta: { content: 'Amen' } }]),
      chunk([{ index: 0, delta: {}, finish_reason: 'stop' }]),
      chunk([], chatUsage),
      [null, '[DONE]'],
    ],
  },
  'OpenAI Responses': {
    whole: { object: 'response', status: 'completed', output: [], usage: responseUsage },
    stream: [
      typed('response.created', { response: { status: 'in_progress', usage: null } }),
      typed('response.output_text.delta', { delta: 'Amen' }),
      typed('response.completed', { response: { status: 'completed', usage: responseUsage } }),
    ],
  },
  'Anthropic Messages': {
    whole: {
      type: 'message',
      content: [{ type: 'text', text: 'Amen' }],
      usage: { input_tokens: 1200, output_tokens: 345, cache_read_input_tokens: 0 },
    },
    stream: [
      typed('message_start', { message: { usage: { input_tokens: 1200, output_tokens: 1 } } }),
      typed('ping'),
      typed('content_block_delta', { index: 0, delta: { type: 'text_delta', text: 'Amen' } }),
      typed('message_delta', { delta: {}, usage: { input_tokens: 1200, output_tokens: 200 } }),
      typed('message_delta', { delta: {}, usage: { input_tokens: null, output_tokens: 345 } }),
      typed('message_stop'),
    ],
  },
  Gemini: {
    whole: { candidates: candidates('Amen'), usageMetadata: geminiUsage },
    stream: [
      [null, { candidates: candidates('A'), usageMetadata: { trafficType: 'ON_DEMAND' } }],
      [null, { candidates: candidates('m'), usageMetadata: { promptTokenCount: 1190 } }],
      [null, { candidates: candidates('en'), usageMetadata: geminiUsage }],
    ],
  },
};

export function eventText([name, data]) {
  const text = typeof data === 'string' ? data : JSON.stringify(data);
  return `${name ? `event: ${name}\r\n` : ''}data: ${text}\r\n\r\n`;
}

const chatEnvelope = {
  id: 'chatcmpl-0123456789abcdefghijklmnopqrs',
  object: 'chat.completion.chunk',
  created: 1800000000,
  model: 'the-model-that-you-priced',
  service_tier: 'default',
  system_fingerprint: 'fp_0123456789',
  obfuscation: 'a1B2c3D4e5F6',
};
const outputItem = (text) => ({
  id: 'msg_0123456789abcdef',
  type: 'message',
  content: [{ type: 'output_text', text }],
});
const responseOf = (output) => ({
  object: 'response',
  instructions: 'Answer at length. '.repeat(200),
  output,
  error: null,
  usage: null,
});

/** The same vendors' replies with no usage in them, for a text or for its pieces. */
export const UNMEASURED_REPLIES = {
  'OpenAI Chat Completions': {
    whole: (content) => ({ ...chatEnvelope, choices: [{ message: { content } }] }),
    stream: (pieces) => [
      ...pieces.map((content) => [null, { ...chatEnvelope, choices: [{ delta: { content } }] }]),
      [null, '[DONE]'],
    ],
  },
  'OpenAI Responses': {
    whole: (text) => responseOf([outputItem(text)]),
    stream(pieces) {
      const text = pieces.join('');
      const place = { item_id: 'msg_0123456789abcdef', output_index: 0, content_index: 0 };
      return [
        typed('response.created', { response: responseOf([]) }),
        ...pieces.map((delta) => typed('response.output_text.delta', { ...place, delta })),
        typed('response.output_text.done', { ...place, text }),
        typed('response.content_part.done', { ...place, part: { type: 'output_text', text } }),
        typed('response.output_item.done', { item: outputItem(text) }),
        typed('response.completed', { response: responseOf([outputItem(text)]) }),
      ];
    },
  },
  'Anthropic Messages': {
    whole: (text) => ({ type: 'message', role: 'assistant', content: [{ type: 'text', text }] }),
    stream: (pieces) => [
      typed('message_start', { message: { id: 'msg_0123456789abcdef', content: [] } }),
      ...pieces.map((text) =>
        typed('content_block_delta', { index: 0, delta: { type: 'text_delta', text } }),
      ),
      typed('message_stop'),
    ],
  },
  Gemini: {
    whole: (text) => ({ candidates: candidates(text), modelVersion: 'the-model' }),
    stream: (pieces) =>
      pieces.map((text) => [null, { candidates: candidates(text), modelVersion: 'the-model' }]),
  },
};
