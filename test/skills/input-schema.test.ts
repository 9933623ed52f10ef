import { parseJson } from '../../src/json/json.js';
import { inputChecker } from '../../src/skills/input.js';
import { data, text } from './harness.js';

const check = inputChecker({
  type: 'object',
  required: ['id'],
  additionalProperties: false,
  properties: {
    id: { type: 'integer' },
    day: { type: 'string', format: 'date' },
    tags: { type: 'array', items: { enum: ['feast', 'fast'] } },
  },
});

test('a 64-bit id is an integer, and text may come with the data', () => {
  const parts = [...text('please'), ...data(parseJson('{"id":9223372036854775807}'))];
  expect(() => check(parts)).not.toThrow();
});

test.each([
  [data({}), 'data.id: required'],
  [data({ id: '7' }), 'data.id: must be integer'],
  [data({ id: 7, day: 'soon' }), 'data.day: must match format "date"'],
  [data({ id: 7, tags: ['feast', 'x'] }), /data.tags.1: .*\["feast","fast"\]/],
  [data({ id: 7, admin: true }), 'data.admin: unknown field'],
  [data(parseJson('{"id":7,"__proto__":1}')), 'data.__proto__: unknown field'],
  [text('{"id":7}'), 'expected a data part'],
  [[...data({ id: 7 }), ...data({ id: 'unchecked' })], 'expected one data part'],
])('%j is refused, naming the field', (parts, message) => {
  expect(() => check(parts)).toThrow(message);
});
